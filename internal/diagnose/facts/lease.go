package facts

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Lease is a leader's sign of life.
type Lease struct {
	object.Ref
	// Holder begins with the leader's host name, which in a cluster is its Pod's name.
	Holder   string
	Managers []string
	Renewed  time.Time
	term     time.Duration
}

// leaseSlack allows for the time that the reads take.
const leaseSlack = 15 * time.Second

// NewLease keeps what the rules use of a Lease.
func NewLease(u *unstructured.Unstructured) (Lease, error) {
	read, err := cluster.As[coordinationv1.Lease](u)
	m := cluster.MetaOf(u)
	l := Lease{Ref: m.Ref, Renewed: m.Written}
	if read.Spec.HolderIdentity != nil {
		l.Holder = *read.Spec.HolderIdentity
	}
	// The holder's clock may be behind the server's, which managedFields go by. The later of the two counts.
	if read.Spec.RenewTime != nil && read.Spec.RenewTime.After(l.Renewed) {
		l.Renewed = read.Spec.RenewTime.Time
	}
	if read.Spec.LeaseDurationSeconds != nil {
		l.term = time.Duration(*read.Spec.LeaseDurationSeconds) * time.Second
	}
	for _, entry := range read.ManagedFields {
		l.Managers = append(l.Managers, entry.Manager)
	}
	return l, err
}

// Live reports whether a Lease has been renewed in time.
func (s *Facts) Live(l Lease) bool {
	return l.Holder != "" && s.Now.Sub(l.Renewed) < l.term+leaseSlack
}

// HeldBy reports whether the holder's name is one that the workload gives its Pods.
func (l Lease) HeldBy(w Workload) bool {
	host, _, _ := strings.Cut(l.Holder, "_")
	if w.Is(object.Pod) {
		return host == w.Name
	}
	suffix, ok := strings.CutPrefix(host, w.Name+"-")
	parts := strings.Split(suffix, "-")
	if !w.Is(object.Deployment) {
		return ok && len(parts) == 1
	}
	// The name of a ReplicaSet ends in a hash with no vowel, which tells "web" from "web-hook".
	return ok && len(parts) >= 2 && !strings.ContainsAny(parts[0], "aeiou")
}
