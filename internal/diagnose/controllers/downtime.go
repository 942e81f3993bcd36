package controllers

import (
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// FailingPods reports the Pods that time alone will not bring up.
func FailingPods(pods []facts.Pod) []finding.Finding {
	var findings []finding.Finding
	for _, p := range facts.Where(pods, func(p facts.Pod) bool { return p.Trouble != "" && !p.Terminating() }) {
		f := finding.Finding{ID: PodFailing, Object: p.Ref, Summary: p.String() + " " + p.Trouble}
		if p.Message != "" {
			f.Evidence = []string{facts.Brief(p.Message)}
		}
		f.Fix, f.Command = "Its events say more:", advice.Describe(p.Ref)
		if p.Crashed != "" {
			f.Fix, f.Command = "Its log says why:", advice.Logs(p.Ref, p.Crashed)
		}
		findings = append(findings, f)
	}
	return facts.FoldAlike(findings, func(f finding.Finding) string { return string(f.ID) })
}

// PodFailing means that a Pod cannot be placed, cannot start, or keeps exiting.
const PodFailing finding.ID = "pod-failing"

// DriverMissing reports whether a CSI driver is confirmed to be registered nowhere.
func DriverMissing(s *facts.Facts, driver string) (missing bool, evidence string) {
	if driver == "" {
		return false, ""
	}
	_, err := s.MetaOf(object.NewRef(object.CSIDriver, "", driver))
	nodes, listErr := facts.List(s, cluster.Query{Kind: facts.CsiNodeKind}, cluster.As[storagev1.CSINode])
	onNode := slices.ContainsFunc(nodes, func(node storagev1.CSINode) bool {
		return slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
	})
	return cluster.Absent(err) && listErr == nil && !onNode,
		fmt.Sprintf("driver %s has no CSIDriver, and is registered on no node", driver)
}

const (
	// NotReady means that an object has not become ready, or that a Job has not succeeded.
	NotReady finding.ID = "not-ready"
)

// downtime says why a workload has no ready Pod. It is empty if it has one.
func downtime(s *facts.Facts, w facts.Workload) []finding.Finding {
	f := finding.Finding{ID: NotReady, Object: w.Ref, Summary: w.String() + " has no ready Pod"}
	switch {
	case w.Stopped:
		f.ID, f.Summary = ScaledToZero, w.String()+" is scaled to zero"
		f.Fix, f.Command = "Start it again:", advice.Start(w.Ref)
	case w.Terminating():
		f.Summary = w.String() + " is itself being deleted"
		f.Fix = "Install it again, or wait until it is gone."
	case w.Ready > 0:
		return nil
	default:
		if f.Causes = FailingPods(s.PodsOf(w)); f.Causes != nil {
			break
		}
		for _, c := range facts.Where(w.Conditions, func(c facts.Condition) bool { return c.Typ == "ReplicaFailure" }) {
			f.Evidence = append(f.Evidence, c.String())
		}
		f.Fix, f.Command = "Its events say more:", advice.Describe(w.Ref)
	}
	return []finding.Finding{f}
}

// ScaledToZero means that a workload which something waits for has no replicas.
const ScaledToZero finding.ID = "scaled-to-zero"
