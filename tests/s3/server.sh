# A real S3 server, SeaweedFS, on 127.0.0.1. Source this file, then call `start_s3 DIR` and `stop_s3`.
# shellcheck shell=bash

# Starts the server with its data in DIR, makes the bucket `test`, and exports the AWS_* variables.
# It uses $WEED, or `weed` on the PATH, or else installs SeaweedFS from conda-forge.
start_s3() {
  local dir=$1 weed=${WEED:-$(command -v weed || true)} name ports
  if [ -z "$weed" ]; then
    local home=${XDG_CACHE_HOME:-$HOME/.cache}/mrsql-seaweedfs
    weed=$home/bin/weed
    [ -x "$weed" ] || micromamba create --quiet --yes --prefix "$home" --channel conda-forge seaweedfs || return
  fi
  read -ra ports < <(python3 -c '
import socket
print(*(s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]))')

  # With keys and an endpoint set, and nothing inherited, no request can leave this machine.
  for name in $(compgen -e AWS_); do unset "$name"; done
  export AWS_ACCESS_KEY_ID=MRSQLTESTKEYID AWS_SECRET_ACCESS_KEY=mrsql-test-secret AWS_REGION=us-east-1
  export AWS_ENDPOINT_URL=http://127.0.0.1:${ports[0]} AWS_EC2_METADATA_DISABLED=true
  export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1

  mkdir -p "$dir"
  cat >"$dir/s3.json" <<EOF
{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
EOF
  (cd "$dir" && exec "$weed" server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=64 -volume.minFreeSpace=100MiB \
    -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.port="${ports[0]}" -s3.port.grpc="${ports[1]}" \
    -master.port="${ports[2]}" -master.port.grpc="${ports[3]}" -volume.port="${ports[4]}" \
    -volume.port.grpc="${ports[5]}" -filer.port="${ports[6]}" -filer.port.grpc="${ports[7]}" \
    -s3.localSocket=s3.sock -filer.localSocket=filer.sock) >"$dir/log" 2>&1 &
  s3_pid=$!

  local put=(curl --silent --fail --output /dev/null --max-time 20 --request PUT --aws-sigv4 "aws:amz:$AWS_REGION:s3"
    --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD')
  for _ in $(seq 240); do
    "${put[@]}" "$AWS_ENDPOINT_URL/test" || true
    # The server takes buckets before it has a volume to keep objects in.
    "${put[@]}" --data ready "$AWS_ENDPOINT_URL/test/ready" && return
    kill -0 "$s3_pid" 2>/dev/null || break
    sleep 0.5
  done
  echo "SeaweedFS did not start:" >&2
  tail -n 20 "$dir/log" >&2
  return 1
}

stop_s3() {
  [ -n "${s3_pid:-}" ] || return 0
  kill -KILL "$s3_pid" 2>/dev/null || true
  wait "$s3_pid" 2>/dev/null || true
  s3_pid=
}
