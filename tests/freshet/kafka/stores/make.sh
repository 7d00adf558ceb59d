#!/usr/bin/env bash
# Makes the tests' key stores with Java's own tool: one self-signed certificate for 127.0.0.1, which protects nothing.
set -euo pipefail
cd "$(dirname "$0")"
rm -f identity.* trust.*
keytool -genkeypair -keystore identity.p12 -storepass changeit -keyalg EC -dname CN=test -ext san=ip:127.0.0.1 \
    -startdate 2020/01/01 -validity 36500
keytool -importkeystore -srckeystore identity.p12 -srcstorepass changeit \
    -destkeystore identity.jks -deststoretype JKS -deststorepass changeit
openssl pkcs12 -in identity.p12 -passin pass:changeit -noenc -out identity.pem
openssl x509 -in identity.pem | keytool -importcert -noprompt -keystore trust.jks -storetype JKS -storepass changeit
openssl x509 -in identity.pem | keytool -importcert -noprompt -keystore trust.p12 -storepass changeit
