# What nightly.yml and gate.yml share. Set the CI/CD variables ROLLPROOF_GIT and ROLLPROOF_REV to rollproof's URL and a
# commit. The runner must allow Docker-in-Docker.
.rollproof:
  image: rust:1-trixie
  variables:
    ROLLPROOF_CACHE: $CI_PROJECT_DIR/.rollproof/components
  cache:
    key: rollproof-$ROLLPROOF_REV
    paths: [.rollproof]
    when: always
  before_script:
    - export PATH="$CI_PROJECT_DIR/.rollproof/bin:$PATH"
    - |
      if ! command -v rollproof; then
        apt-get update && apt-get install --yes protobuf-compiler
        cargo install --locked --root .rollproof --git "$ROLLPROOF_GIT" --rev "$ROLLPROOF_REV" rollproof
      fi

.rollproof-with-engine:
  extends: .rollproof
  services:
    - name: docker:dind
      alias: docker
  variables:
    DOCKER_HOST: tcp://docker:2375
    DOCKER_TLS_CERTDIR: ""
