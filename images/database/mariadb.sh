#!/bin/sh
# Makes Vault's database at the first boot, and then execs MariaDB.
set -eu

# The disk is in memory, and small.
set -- --no-defaults --user=root --datadir=/var/lib/database \
  --innodb-log-file-size=16M --innodb-use-native-aio=0 --innodb-flush-method=fsync
[ -d /var/lib/database/mysql ] || mariadb-install-db "$@" --skip-test-db --skip-name-resolve

cat >/run/init.sql <<SQL
CREATE DATABASE IF NOT EXISTS vault;
CREATE USER IF NOT EXISTS vault IDENTIFIED BY 'vault';
GRANT ALL ON vault.* TO vault;
SQL
exec mariadbd "$@" --socket=/run/mariadb.sock --skip-name-resolve --init-file=/run/init.sql
