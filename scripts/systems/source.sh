#!/bin/sh
# Usage: source.sh PACKAGE FOLDER
# Unpacks a source package of Debian or Ubuntu as FOLDER, unless that exists. It needs no root: apt
# gets a copy of the system's lists of sources, in a scratch folder.
set -eu

package=$1
folder=$2
[ ! -d "$folder" ] || exit 0

mkdir -p "$(dirname "$folder")"
work=$(cd "$(mktemp -d "$folder.XXXXXX")" && pwd)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/parts" "$work/lists/partial"

for list in /etc/apt/sources.list /etc/apt/sources.list.d/debian* /etc/apt/sources.list.d/ubuntu*; do
    [ ! -f "$list" ] ||
        sed 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"$work/parts/${list##*/}"
done
apt_get() {
    apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/parts" \
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Acquire::Retries=3 \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

echo "Getting the source package $package"
(cd "$work" && apt_get update && apt_get source --download-only "$package" >/dev/null &&
    dpkg-source -q --no-check -x ./*.dsc unpacked)

# Debian's luaconf.h includes this header, which the package's own build writes.
if grep -qs deb-multiarch.h "$work/unpacked/src/luaconf.h"; then
    echo "#define DEB_HOST_MULTIARCH \"$(dpkg-architecture -qDEB_HOST_MULTIARCH)\"" \
        >"$work/unpacked/src/$package-deb-multiarch.h"
fi
mv "$work/unpacked" "$folder"
