#!/bin/sh
# Usage: buildah.sh SOURCE IMAGE DOCKERFILE [OPTION]...
# Builds and pushes inside a pod, and leaves the digest as the container's termination message.
set -eu
source=$1 image=$2 dockerfile=$3
shift 3

for registry in $(echo "${CNB_INSECURE_REGISTRIES:-}" | tr , ' '); do
  mkdir -p /etc/containers/registries.conf.d
  printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' "$registry" >>/etc/containers/registries.conf.d/funi.conf
done

buildah() { command buildah --storage-driver="$STORAGE_DRIVER" "$@"; }
cd "$source"
buildah build --isolation=chroot --format=docker --file="./$dockerfile" --tag=localhost/built "$@" .
buildah push --digestfile=/tmp/digest localhost/built "docker://$image"
cat /tmp/digest >/dev/termination-log
