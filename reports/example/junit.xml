<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="rollproof" tests="4" skipped="0" failures="2" errors="0">
    <testsuite name="cut-off-mid-upgrade" tests="4" skipped="0" errors="0" failures="2" time="64.800">
        <properties>
            <property name="seed" value="1"/>
        </properties>
        <testcase name="api-available" classname="cut-off-mid-upgrade" time="16.200">
            <failure message="violated: longest outage 8.7s of 5s allowed; 58 of 363 requests failed">violated: longest outage 8.7s of 5s allowed; 58 of 363 requests failed
from 49.1s to 57.8s: reads on a kept connection through the balancer did not succeed for 8.7s: status 500; see logs/cp-3/kube-apiserver.log
from 49.1s to 57.8s: reads on new connections through the balancer did not succeed for 8.6s: status 500; see logs/cp-3/kube-apiserver.log
from 49.3s to 57.8s: writes on a kept connection through the balancer did not succeed for 8.5s: status 500; see logs/cp-3/kube-apiserver.log
from 49.3s to 57.7s: writes on new connections through the balancer did not succeed for 8.4s: status 500; see logs/cp-3/kube-apiserver.log</failure>
        </testcase>
        <testcase name="etcd-quorum" classname="cut-off-mid-upgrade" time="16.200">
            <failure message="violated: longest time without a leader 6.4s of 5s allowed">violated: longest time without a leader 6.4s of 5s allowed
from 50.8s to 57.2s: etcd had no leader for 6.4s; see logs/cp-3/etcd.log</failure>
        </testcase>
        <testcase name="no-lost-writes" classname="cut-off-mid-upgrade" time="16.200">
            <system-out>0 of 566 acknowledged writes lost, 0 allowed</system-out>
        </testcase>
        <testcase name="upgrade-complete" classname="cut-off-mid-upgrade" time="16.200">
            <system-out>took 16.1s of 10m allowed; 12 of 12 components ready at their version</system-out>
        </testcase>
    </testsuite>
</testsuites>
