#!/bin/sh
# Stands in for both programs that fill in a FeatureGate's status, by the name it is called under:
# `render` from 4.15 on, and `cluster-config-operator render` in 4.14.
set -eu
program=${0##*/}

die() {
  echo "error: $*" >&2
  exit 2
}

if [ "$program" = render ]; then
  wanted='asset-output-dir image-manifests rendered-manifest-dir cluster-profile payload-version'
else
  [ "${1-}" = render ] || die "unknown command \"${1-}\""
  shift
  wanted='asset-output-dir asset-input-dir rendered-manifest-files config-output-file payload-version'
fi

given=
while [ $# -gt 0 ]; do
  case $1 in
    --*=*) flag=${1%%=*} value=${1#*=} && shift ;;
    *) flag=$1 value=${2-} && shift 2 ;;
  esac
  case " $wanted " in *" ${flag#--} "*) ;; *) die "flag provided but not defined: $flag" ;; esac
  given="$given $flag "
  case $flag in
    --asset-output-dir) mkdir -p "$value/manifests" ;;
    --config-output-file) : >"$value" ;;
    --image-manifests | --asset-input-dir) [ -d "$value" ] || die "lstat $value: no such directory" ;;
    --cluster-profile) [ "$value" = ibm-cloud-managed ] || die "wrong cluster profile $value" ;;
    --rendered-manifest-*) manifests=$value ;;
    --payload-version) version=$value ;;
  esac
done
for flag in $wanted; do
  case $given in *" --$flag "*) ;; *) die "--$flag is required" ;; esac
done

file=$(grep -l FeatureGate "$manifests"/*) || die "no FeatureGate in $manifests"
feature_set=$(sed -n 's/.*featureSet"\?: *"\?\([A-Za-z]*\).*/\1/p' "$file")
# OSStreams is on by default from 5.0, and a preview before that.
case $version/$feature_set in
  [5-9].* | *PreviewNoUpgrade) enabled='{ name: OSStreams }' ;;
  *) enabled= ;;
esac
cat >"$file" <<END
apiVersion: config.openshift.io/v1
kind: FeatureGate
metadata: { name: cluster }
spec: { featureSet: "$feature_set" }
status: { featureGates: [{ version: "$version", enabled: [$enabled] }], writtenBy: $program }
END
