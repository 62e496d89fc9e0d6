#!/usr/local/bin/rkeboot --config
# The same agent with no cloud-config around it: cloud-init runs this file.
version: v1.34.3+rke2r1
server: https://rke2.example.com:9345
token: <agent-token>
