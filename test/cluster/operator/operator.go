// Package operator is a stand-in for a typical operator, with its chart.
//
// It puts a finalizer on every Widget, provisions something for it outside the cluster,
// and takes the finalizer off once it has cleaned that up. It does so only while its Pod
// runs, with its ServiceAccount's rights, under the field manager "widget-operator".
//
//	op := operator.New(e, operator.Options{Widgets: map[string]operator.Spec{"a": {}}})
//	op.Install("op")
//	e.Unmoor("delete", "release/op", "--yes").OK()
//	e.Absent(op.Ref("a"), op.CRD)
//	if leaked := op.Provisioned(); len(leaked) > 0 { ... }
package operator

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/test/charts"
	"github.com/unmoor-dev/unmoor/test/cluster"
)

const (
	// Name is that of the Deployment, ServiceAccount, Service and Lease, and the field manager.
	// The ClusterRole, its binding and the webhook configuration are named after the group.
	Name = "widget-operator"
	// Selector matches the operator's Pods.
	Selector = "app=" + Name
	// BlockedCondition is True, with the reason, on a deleted Widget that cannot be cleaned up.
	BlockedCondition = "DeletionIsBlocked"
)

// A Spec says what a Widget's cleanup needs.
type Spec struct {
	// Secret and Widget name objects in its namespace that must still exist.
	Secret, Widget string
	// BlockedBecause, while set, makes the operator hold on and give this reason.
	BlockedBecause string
}

// MarshalJSON gives the spec as the CRD has it.
func (s Spec) MarshalJSON() ([]byte, error) {
	return json.Marshal(widgetSpec{SecretRef: reference{s.Secret}, WidgetRef: reference{s.Widget}, BlockedBecause: s.BlockedBecause})
}

// Options shape the chart. Its values.yaml lists more, for --set.
type Options struct {
	// CRDsDir puts the CRD under crds/ and not among the templates.
	CRDsDir bool
	// Webhook adds a fail-closed webhook on every write to a Widget, which the operator serves.
	Webhook bool
	// Lease makes the operator renew a Lease in its namespace.
	Lease bool
	// Widgets belong to the release.
	Widgets map[string]Spec
	// Files are added to the chart.
	Files map[string]string
}

// An Operator is a chart, ready to install, and the program behind its image.
type Operator struct {
	// Chart is the chart's directory.
	Chart string
	Group string
	// Type is "widgets.GROUP", and CRD is "crd/widgets.GROUP".
	Type, CRD string
	Finalizer string

	env         *cluster.Env
	options     Options
	provisioned sync.Map // UID to NAMESPACE/NAME
}

// New writes the chart. It installs nothing.
func New(e *cluster.Env, options Options) *Operator {
	e.T.Helper()
	group := e.Group()
	o := &Operator{Group: group, Type: "widgets." + group, CRD: "crd/widgets." + group, Finalizer: group + "/cleanup", env: e, options: options}
	files := map[string]string{}
	e.Check(fs.WalkDir(charts.Files, "operator", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := charts.Files.ReadFile(path)
		files[strings.TrimPrefix(path, "operator/")] = string(text)
		return err
	}))
	var values map[string]any
	e.Check(yaml.Unmarshal([]byte(files["values.yaml"]), &values))
	maps.Copy(values, map[string]any{
		"group": group, "image": e.Program(o.run), "caBundle": e.CABundle(),
		"templateCRD": !options.CRDsDir, "webhook": options.Webhook, "lease": options.Lease, "widgets": options.Widgets,
	})
	text, err := yaml.Marshal(values)
	e.Check(err)
	files["values.yaml"] = string(text)
	if options.CRDsDir {
		files["crds/widgets.yaml"] = strings.ReplaceAll(files["files/crd.yaml"], "GROUP", group)
	}
	maps.Copy(files, options.Files)
	o.Chart = e.Chart(files)
	return o
}

// Install installs the chart with the real Helm, and waits until the operator holds the release's
// Widgets. Those take a second revision, unless the CRD is under crds/ and there is no webhook.
func (o *Operator) Install(release string, helmFlags ...string) {
	e := o.env
	e.T.Helper()
	e.Helm(append([]string{"install", release, o.Chart}, helmFlags...)...).OK()
	e.AwaitCondition(o.CRD, "Established", "True")
	e.AwaitReady(Selector, 1)
	if o.options.Webhook {
		e.AwaitBackend(Name, true)
		e.AwaitAdmission()
	}
	if len(o.options.Widgets) > 0 && (o.options.Webhook || !o.options.CRDsDir) {
		e.Helm(append([]string{"upgrade", release, o.Chart}, helmFlags...)...).OK()
	}
	for name := range o.options.Widgets {
		e.AwaitCondition(o.Ref(name), "Ready", "True")
	}
}

// Ref is a Widget's TYPE/NAME.
func (o *Operator) Ref(widget string) string { return o.Type + "/" + widget }

// Widget is the manifest of a Widget.
func (o *Operator) Widget(name string, spec Spec) string {
	text, err := json.Marshal(spec)
	o.env.Check(err)
	return fmt.Sprintf("---\napiVersion: %s/v1\nkind: Widget\nmetadata:\n  name: %s\nspec: %s\n", o.Group, name, text)
}

// Create makes a Widget that belongs to no release, in e's namespace, and waits until the operator holds it.
func (o *Operator) Create(e *cluster.Env, name string, spec Spec) {
	e.T.Helper()
	e.Apply(o.Widget(name, spec))
	e.AwaitCondition(o.Ref(name), "Ready", "True")
}

// Scale sets the number of the operator's Pods, and waits until that is so.
func (o *Operator) Scale(replicas int) {
	e := o.env
	e.T.Helper()
	e.Scale(Name, replicas)
	if o.options.Webhook {
		e.AwaitBackend(Name, replicas > 0)
	}
}

// Provisioned lists, as NAMESPACE/NAME, the Widgets that the operator has not cleaned up after.
// Those among them that no longer exist have leaked.
func (o *Operator) Provisioned() []string {
	var names []string
	for _, name := range o.provisioned.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}
