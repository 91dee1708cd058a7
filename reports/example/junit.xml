<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="rollproof" tests="4" skipped="0" failures="2" errors="0">
    <testsuite name="cut-off-mid-upgrade" tests="4" skipped="0" errors="0" failures="2" time="64.800">
        <properties>
            <property name="seed" value="1"/>
            <property name="outcome" value="violated"/>
            <property name="coverage" value="Judged 4 of 4 invariants."/>
        </properties>
        <testcase name="api-available" classname="cut-off-mid-upgrade" time="16.200">
            <failure message="cp-2 was cut off (`partition cp-2 for 7s`) while etcd on cp-1 was stopped by the rollout, so etcd lost its quorum from 49.1s to 57.5s, with 1 of 3 voters left.
What followed: reads on a kept connection through the balancer did not succeed for 8.7s: status 500 (api-available); etcd had no leader with a quorum for 6.9s (etcd-quorum).
violated: longest outage 8.7s of 5s allowed; 58 of 363 requests failed">cp-2 was cut off (`partition cp-2 for 7s`) while etcd on cp-1 was stopped by the rollout, so etcd lost its quorum from 49.1s to 57.5s, with 1 of 3 voters left.
What followed: reads on a kept connection through the balancer did not succeed for 8.7s: status 500 (api-available); etcd had no leader with a quorum for 6.9s (etcd-quorum).
violated: longest outage 8.7s of 5s allowed; 58 of 363 requests failed
from 49.1s to 57.8s: reads on a kept connection through the balancer did not succeed for 8.7s: status 500 (and 3 more at the same time); see logs/cp-3/kube-apiserver.log</failure>
        </testcase>
        <testcase name="etcd-quorum" classname="cut-off-mid-upgrade" time="16.200">
            <failure message="cp-2 was cut off (`partition cp-2 for 7s`) while etcd on cp-1 was stopped by the rollout, so etcd lost its quorum from 49.1s to 57.5s, with 1 of 3 voters left.
What followed: reads on a kept connection through the balancer did not succeed for 8.7s: status 500 (api-available); etcd had no leader with a quorum for 6.9s (etcd-quorum).
violated: longest time without a leader 7.2s of 5s allowed">cp-2 was cut off (`partition cp-2 for 7s`) while etcd on cp-1 was stopped by the rollout, so etcd lost its quorum from 49.1s to 57.5s, with 1 of 3 voters left.
What followed: reads on a kept connection through the balancer did not succeed for 8.7s: status 500 (api-available); etcd had no leader with a quorum for 6.9s (etcd-quorum).
violated: longest time without a leader 7.2s of 5s allowed
from 50.3s to 57.5s: etcd had no leader with a quorum for 6.9s; see logs/cp-3/etcd.log</failure>
        </testcase>
        <testcase name="no-lost-writes" classname="cut-off-mid-upgrade" time="16.200">
            <system-out>0 of 566 acknowledged writes lost, 0 allowed</system-out>
        </testcase>
        <testcase name="upgrade-complete" classname="cut-off-mid-upgrade" time="16.200">
            <system-out>took 16.1s of 10m allowed; 12 of 12 components ready at their version</system-out>
        </testcase>
    </testsuite>
</testsuites>
