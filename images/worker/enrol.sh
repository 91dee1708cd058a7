#!/bin/sh
# Gets the kubelet's certificate and key from Vault, unless the file $1 has them, and then becomes the rest of "$@".
set -eu
bundle=$1
shift

ask_vault() {
  curl -sS --fail-with-body --max-time 10 --cacert /etc/kubernetes/pki/ca.crt --header @/etc/kubernetes/vault-token \
    --data "{\"common_name\": \"system:node:$(hostname)\", \"format\": \"pem_bundle\"}" \
    https://vault:8200/v1/pki/issue/node 2>&1
}

if [ ! -s "$bundle" ]; then
  until answer=$(ask_vault); do
    echo "cannot get a certificate from Vault: $answer" | tr '\n' ' '
    echo
    sleep 1
  done
  mkdir -p "${bundle%/*}"
  printf '%b\n' "$(printf '%s' "$answer" | sed 's/.*"certificate":"\([^"]*\)".*/\1/')" >"$bundle.draft"
  mv "$bundle.draft" "$bundle"
  echo "got a certificate from Vault"
fi
exec "$@"
