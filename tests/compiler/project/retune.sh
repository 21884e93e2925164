#!/usr/bin/env bash
# Makes convnet.jsonl and prod.json again, with the checkout's build.
#
# New schedule decisions and a higher kCodeGeneratorVersion never call for this. If the tests find that the log no
# longer covers the model, users' logs are orphaned too: run it only if that is meant.
set -euo pipefail
cd "$(dirname "$0")"
tune=../../../build/bin/tune
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

"$tune" target --target x86-64-v3 --threads 1 -o prod.json
"$tune" ../../../examples/convnet.onnx --target prod.json --trials 150 --db "$scratch/tuning.db"
"$tune" db export --db "$scratch/tuning.db" -o convnet.jsonl
