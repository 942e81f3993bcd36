package selection

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// LeftOut lists the targets that match a selection, and stay.
const LeftOut finding.ID = "left-out"

// The reasons for which a target is left out.
const (
	asExcepted = "Left out by --except"
	asPlatform = "Left out, because the platform or another manager manages them"
	asNetwork  = "Left out, because Pods need the network plugin and DNS"
	asUnmoor   = "Left out, because they run unmoor itself"
	asRecord   = "Left out, because they are the records of Helm releases"
	asCluster  = "Left out, because they belong to the cluster itself"
)

// reason is zero for what may be deleted.
type reason struct {
	summary, evidence string
}

type leftOut map[object.Ref]reason

func (l leftOut) findings() (all []finding.Finding) {
	for _, summary := range []string{asExcepted, asPlatform, asNetwork, asUnmoor, asRecord, asCluster} {
		f := finding.Finding{ID: LeftOut, Summary: summary}
		for _, ref := range slices.SortedFunc(maps.Keys(l), object.Compare) {
			if r := l[ref]; r.summary == summary {
				if f.Objects = append(f.Objects, ref); r.evidence != "" && len(f.Evidence) < 6 && !slices.Contains(f.Evidence, r.evidence) {
					f.Evidence = append(f.Evidence, r.evidence)
				}
			}
		}
		if len(f.Objects) > 0 {
			all = append(all, f)
		}
	}
	return all
}

func excepted(selection cascade.Selection, ref object.Ref) bool {
	return slices.ContainsFunc(selection.Except, func(except object.Ref) bool {
		same := except.Is(ref.GroupKind()) && except.Name == ref.Name && cmp.Or(except.Namespace, ref.Namespace) == ref.Namespace
		return same || except.Is(object.Namespace) && except.Name == ref.Namespace
	})
}

// clusterWriters are the field managers that set a cluster up.
var clusterWriters = []string{"kube-apiserver", "api-priority-and-fairness-config-producer-v1", "kubeadm", "kubelet"}

// reasonForTarget goes by a target alone.
func reasonForTarget(s *snapshot.Snapshot, selection cascade.Selection, ref object.Ref) reason {
	if excepted(selection, ref) {
		return reason{summary: asExcepted}
	}
	m, err := s.Lookup(ref)
	if err != nil || owners.Is(ref) {
		return reason{}
	}
	_, marked := m.Marks()
	made := m.MadeByKubernetes() || len(m.Writers) > 0 && !slices.ContainsFunc(m.Writers, func(w object.Writer) bool { return !slices.Contains(clusterWriters, w.Name) })
	switch sign := manager.Recognize(m); {
	case sign.Found():
		return reason{asPlatform, sign.Evidence}
	case m.Labels["addonmanager.kubernetes.io/mode"] != "" || manager.Applier(*m).Is(manager.Addon):
		return reason{summary: asPlatform}
	case history.IsRecord(*m):
		return reason{summary: asRecord}
	case made, m.Is(object.Node), m.Labels["kubernetes.io/bootstrapping"] != "", m.Labels["kube-aggregator.kubernetes.io/automanaged"] != "",
		object.SystemNamespace(m.Namespace) && m.Namespace != metav1.NamespaceDefault && !marked:
		return reason{summary: asCluster}
	}
	return reason{}
}

// networkPrograms are the names of workloads, and values of their label k8s-app, from each project's own manifests.
var networkPrograms = []string{
	"antrea-agent", "aws-node", "calico-node", "canal", "cilium", "coredns", "kindnet", "kube-dns", "kube-flannel", "kube-flannel-ds",
	"kube-proxy", "kube-router", "node-local-dns", "ovnkube-node", "tigera-operator", "weave-net",
}

func reasonForWorkload(item *cascade.Item, template observe.Template) reason {
	named := func(program string) bool {
		return item.Name == program || strings.HasSuffix(item.Name, "-"+program) || item.Labels["k8s-app"] == program || template.Labels["k8s-app"] == program
	}
	switch {
	case item.Is(object.Job, object.CronJob):
	case item.Labels["app.kubernetes.io/name"] == "unmoor":
		return reason{asUnmoor, item.Ref.String() + " is unmoor's controller"}
	case slices.ContainsFunc(networkPrograms, named), slices.Contains(template.Programs, "coredns"):
		return reason{asNetwork, item.Ref.String() + " is a known part of the network"}
	case item.Is(object.DaemonSet) && slices.ContainsFunc(template.HostPaths, func(path string) bool { return strings.Contains(path+"/", "/cni/") }):
		return reason{asNetwork, item.Ref.String() + " mounts a folder for network plugins"}
	}
	return reason{}
}

func reasonForUnit(s *snapshot.Snapshot, selection cascade.Selection, u *cascade.Unit) reason {
	sign, above := u.Inventory.OtherManager, []object.Ref{u.ID}
	if u.Owner != nil {
		sign, above = cmp.Or(sign, manager.Recognize(&u.Owner.Meta)), append(above, u.Owner.Ref)
		for _, parent := range u.Owner.Parents {
			if above = append(above, parent.Ref); parent.Is(manager.Addon) {
				return reason{asPlatform, fmt.Sprintf("k3s applies %s from a server's manifests folder", u.Owner.Ref)}
			}
		}
		for _, applier := range owners.Appliers(s, &u.Owner.Meta) {
			above = append(above, applier.Ref)
		}
	}
	if i := slices.IndexFunc(above, func(ref object.Ref) bool { return excepted(selection, ref) }); i >= 0 {
		return reason{asExcepted, above[i].String() + " is to stay"}
	}
	if sign.Found() {
		return reason{asPlatform, fmt.Sprintf("%s manages %s", sign.Manager, u.Ref())}
	}
	return reason{}
}

// addReached leaves out a target for each thing in a cascade that has to stay. Others may take the same thing with them.
func (l leftOut) addReached(s *snapshot.Snapshot, c *cascade.Cascade, staying map[types.UID]reason) error {
	templates, unread := needs.Templates(s, c)
	for _, err := range unread {
		return fmt.Errorf("looking for the network plugin and DNS: %w", err)
	}
	var failed error
	add := func(r reason, ref object.Ref) {
		if r.summary == "" {
			return
		}
		target, found := targetFor(c, ref)
		if _, known := l[target]; found && !known {
			l[target] = r
		} else if !found {
			failed = fmt.Errorf("%s has to stay, and it is not known which target would delete it; name the targets one by one", ref)
		}
	}
	for _, u := range c.Units {
		add(reasonForUnit(s, c.Selection, u), u.Ref())
	}
	for _, item := range slices.Concat(c.Items, c.Volumes) {
		template, isWorkload := templates[item]
		switch {
		case staying[item.UID].summary != "":
			add(staying[item.UID], item.Ref)
		case excepted(c.Selection, item.Ref):
			add(reason{asExcepted, item.Ref.String() + " is to stay"}, item.Ref)
		case item.Is(object.Namespace) && object.SystemNamespace(item.Name):
			add(reason{asCluster, item.Ref.String() + " is never deleted"}, item.Ref)
		case isWorkload:
			add(reasonForWorkload(item, template), item.Ref)
		}
	}
	return failed
}

// targetFor returns a target that takes an item or a unit with it.
func targetFor(c *cascade.Cascade, ref object.Ref) (object.Ref, bool) {
	for range len(c.Items) + len(c.Units) + 1 {
		if slices.Contains(c.Targets, ref) {
			return ref, true
		}
		item := c.At(ref)
		if v := slices.IndexFunc(c.Volumes, func(volume *cascade.Item) bool { return volume.Ref == ref }); item == nil && v >= 0 {
			item = c.Volumes[v]
		}
		i := slices.IndexFunc(c.Units, func(u *cascade.Unit) bool { return u.Ref() == ref })
		switch {
		case i >= 0 && slices.Contains(c.Targets, c.Units[i].ID):
			return c.Units[i].ID, true
		case i >= 0:
			ref = c.Units[i].Via
		case item != nil && c.At(item.Via) != nil:
			ref = item.Via
		case item != nil && item.Unit != nil:
			ref = item.Unit.Ref()
		case item != nil:
			ref = item.Via
		}
	}
	return object.Ref{}, false
}
