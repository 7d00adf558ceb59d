# One image with `freshet` and `freshet-emulator`. The runtime's glibc must be no older than the builder's.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package freshet --package freshet-emulators --bins \
    && install -D --target-directory /out target/release/freshet target/release/freshet-emulator \
    && rm -r target

FROM ${RUNTIME_IMAGE}
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home freshet \
    && install -d -o freshet -g freshet -m 700 /data /checkpoints /run/freshet
COPY --from=build /out/ /usr/local/bin/
# The slim image trusts no authority, and OSS is reached by HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 10001:10001
WORKDIR /home/freshet
ENTRYPOINT ["freshet"]
