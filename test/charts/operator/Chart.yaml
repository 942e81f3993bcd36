apiVersion: v2
name: widget-operator
description: A stand-in operator, whose program is in test/cluster/operator
version: 1.0.0
