# The API group of Widget. Package operator sets it, the image and caBundle.
group: widgets.example.com
image: example.test/widget-operator
replicas: 1
podAnnotations: {}
# False when the CRD is supplied under crds/ instead.
templateCRD: true
# A fail-closed webhook on every write to a Widget, served by the operator.
webhook: false
caBundle: ""
# Whether the operator renews a Lease while it runs.
lease: false
# Widgets that belong to the release: name to spec.
widgets: {}
