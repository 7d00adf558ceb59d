# Mounts JindoSDK on every node and on the client. See docs/docker.md.

x-jindo: &jindo
  volumes: ["${JINDO_DIR:?name the folder that holds JindoSDK}:/opt/jindo:ro"]

services:
  coordinator-1: *jindo
  coordinator-2: *jindo
  coordinator-3: *jindo
  worker: *jindo
  freshet: *jindo
