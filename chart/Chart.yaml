apiVersion: v2
name: funicular
description: Functions over HTTP and on events, from OpenFaaS and OpenFunction resources
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
