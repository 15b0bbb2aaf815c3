#!/bin/sh
# Stored with the state at each apply, so it still runs after it has been deleted with its block.
set -eu
mkdir -p out
echo "tore down $1" | tee -a out/service.log
