#!/bin/bash
# A tiny operator. It watches the ConfigMaps of its namespace, and labels each with acknowledged=yes.
# Its one argument is the longest that a watch may last, in seconds. With 0, there is no limit.
set -u
account=/var/run/secrets/kubernetes.io/serviceaccount
objects=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$(cat $account/namespace)/configmaps

api() {
  curl -sS --cacert $account/ca.crt -H "Authorization: Bearer $(cat $account/token)" "$@"
}

while :; do
  api --no-buffer --max-time "$1" "$objects?watch=true&labelSelector=!acknowledged" | while read -r event; do
    [[ $event =~ \"ADDED\".*\"metadata\":\{\"name\":\"([^\"]+) ]] || continue
    api --max-time 5 -o /dev/null -X PATCH -H "Content-Type: application/merge-patch+json" \
      -d '{"metadata": {"labels": {"acknowledged": "yes"}}}' "$objects/${BASH_REMATCH[1]}"
    echo "acknowledged ${BASH_REMATCH[1]}"
  done
  sleep 1
done
