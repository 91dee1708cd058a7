# What nightly.yml and gate.yml share. Set the CI/CD variable ROLLPROOF_IMAGE to the image that a release of rollproof
# names. The runner must allow Docker-in-Docker.
.rollproof:
  image:
    name: $ROLLPROOF_IMAGE
    # The image's own is rollproof, and a job needs a shell.
    entrypoint: [""]

.rollproof-with-engine:
  extends: .rollproof
  services:
    - name: docker:29-dind
      alias: docker
      # Without this, dockerd sleeps 15 s before it listens on plain TCP.
      command: ["--tls=false"]
      variables:
        # The Kubernetes executor waits for a service only if it is told the port.
        HEALTHCHECK_TCP_PORT: "2375"
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ""
    ROLLPROOF_CACHE: $CI_PROJECT_DIR/.rollproof/components
