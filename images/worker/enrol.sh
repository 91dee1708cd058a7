#!/bin/sh
# Gets the kubelet's certificate and key from Vault, unless the file $1 has them, and then execs the rest of "$@".
set -eu
bundle=$1
shift

# Prints the answer, and then its status on a line of its own.
ask_vault() {
  curl -sS --max-time 10 --cacert /etc/kubernetes/pki/ca.crt --header @/etc/kubernetes/vault-token \
    --data "{\"common_name\": \"system:node:$(hostname)\", \"format\": \"pem_bundle\"}" \
    --write-out '\n%{http_code}' https://vault:8200/v1/pki/issue/node
}

if [ ! -s "$bundle" ]; then
  until answer=$(ask_vault) && [ "$(printf '%s' "$answer" | tail -n 1)" = 200 ]; do
    # Errors alone, since an answer that was cut short may hold a key.
    echo "cannot get a certificate from Vault: $(printf '%s' "$answer" | grep '^{"errors"' || true)"
    sleep 1
  done
  mkdir -p "${bundle%/*}"
  printf '%b\n' "$(printf '%s' "$answer" | sed -n 's/.*"certificate":"\([^"]*\)".*/\1/p')" >"$bundle.draft"
  mv "$bundle.draft" "$bundle"
  echo "got a certificate from Vault"
fi
exec "$@"
