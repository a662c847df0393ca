apiVersion: v2
name: headrace
description: Replicates PostgreSQL through Kafka to PostgreSQL, with declared error handling
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook finds a graph's handlers by a field selector, which custom resources have from 1.31.
kubeVersion: ">=1.31.0-0"
keywords: [postgresql, kafka, replication, cdc, operator]
