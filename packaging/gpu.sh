#!/usr/bin/env bash
# Builds the command line without Qt and checks this machine's GPU, or with --bundle packs that check.
set -euo pipefail
source packaging/setup.sh
source packaging/static-libraries.sh

build_portable
bundle=build/portable/quantlens-gpu-check
rm -rf $bundle
mkdir -p $bundle
cp build/portable/bin/quantlens-cli LICENSE tests/bench/{gpu_check,gpu_kitchen,kitchen_peer,made_files}.py tests/interop/kitchen.py $bundle
[[ ${1:-} == --bundle ]] || exec python3 $bundle/gpu_check.py --report build/quantlens-gpu-report.md "$@"

mkdir -p build/packages
tar -C build/portable -czf build/packages/quantlens-gpu-check.tar.gz quantlens-gpu-check
echo "Wrote build/packages/quantlens-gpu-check.tar.gz; unpack it on the GPU machine and run gpu_check.py with Python."
