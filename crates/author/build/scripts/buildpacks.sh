#!/bin/sh
# Usage: buildpacks.sh SOURCE IMAGE [NAME=VALUE]...
# Runs in a buildpacks builder, as the Platform specification says. It pushes IMAGE, and reports its digest in
# /layers/report.toml. With an empty IMAGE it stops before the export, and leaves what an image needs in
# /workspace, /layers and /tmp/cnb.
set -eu
source=$1 image=$2
shift 2

mkdir -p /tmp/platform/env
for variable; do
  printf %s "${variable#*=}" >"/tmp/platform/env/${variable%%=*}"
done
cp -R "$source/." /workspace

# The newest version of the specification that this lifecycle knows.
for api in ${CNB_PLATFORM_API:-0.13 0.12 0.11 0.10 0.9 0.8 0.7 0.6 0.5 0.4}; do
  export CNB_PLATFORM_API="$api"
  if /cnb/lifecycle/creator -version >/dev/null 2>&1; then break; fi
done
phase() { name=$1 && shift && "/cnb/lifecycle/$name" -app /workspace -layers /layers -platform /tmp/platform "$@"; }

if [ -n "$image" ]; then
  phase creator -report /layers/report.toml "$image"
  exit
fi

phase detector
phase builder
grep -Eq '^ *type *= *"web"' /layers/config/metadata.toml || {
  echo "the buildpacks define no process of the type web" >&2
  exit 1
}
rm -rf /layers/sbom
for layer in /layers/*/*/; do
  grep -Eqs '(^|[{, ])launch *= *true' "${layer%/}.toml" || rm -rf "$layer" "${layer%/}.toml"
done
# The launcher starts the process whose name it is called by.
mkdir -p /tmp/cnb/lifecycle /tmp/cnb/process
cp /cnb/lifecycle/launcher /tmp/cnb/lifecycle/
ln -s /cnb/lifecycle/launcher /tmp/cnb/process/web
