package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

// Tolerating exempts runs of unmoor from invariants, which otherwise fail the test when a run ends.
func (e *Env) Tolerating(rules ...invariants.Rule) *Env {
	return e.with(func(e *Env) { e.tolerated = slices.Concat(e.tolerated, rules) })
}

func (r *Result) checkInvariants() {
	r.env.T.Helper()
	args, isUnmoor := r.unmoorArgs()
	if !isUnmoor || r.env.options.NoBodies {
		return
	}
	run := invariants.Run{
		Args: args, Namespace: r.env.Namespace, Actor: r.Actor, History: r.env.History(),
		Output: r.Output(), Succeeded: r.Code == 0, Ended: r.ended, List: r.env.ListPath,
	}
	for _, breach := range invariants.Check(run, r.env.tolerated...) {
		r.env.T.Errorf("%s: %v", r.Command, breach)
	}
}

// unmoorArgs returns unmoor's own arguments, if the command ran it: directly, as a plugin, or through sh -c.
func (c *Command) unmoorArgs() ([]string, bool) {
	words := append([]string{c.name}, c.args...)
	switch {
	case c.name == "sh" && len(c.args) > 1:
		words = strings.Fields(strings.ReplaceAll(c.args[1], "'", ""))
	case c.name != binaries.Unmoor.Name:
		words = c.args
	}
	if len(words) == 0 || words[0] != binaries.Unmoor.Name {
		return nil, false
	}
	return words[1:], true
}

// ListPath returns the metadata of the collection at a path, as invariants.Run needs it.
func (c *Cluster) ListPath(path string) ([]metav1.PartialObjectMetadata, error) {
	// Not a test's context, since runs are also checked in cleanups.
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	body, err := c.Client.Discovery().RESTClient().Get().AbsPath(path).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json").Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var list metav1.PartialObjectMetadataList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	return list.Items, err
}

// A podRun is the latest run of unmoor in a Pod.
type podRun struct {
	container *node.Container
	succeeded bool
	ended     time.Time
}

// checkPods holds every Pod that ran unmoor to the invariants. No one test owns a Pod, so Stop reports this.
func (c *Cluster) checkPods() error {
	var breaches []error
	c.unmoorPods.Range(func(_, value any) bool {
		pod := value.(podRun)
		container := pod.container
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		history, err := c.Plane.History.Read(ctx, "")
		breaches = append(breaches, err)
		run := invariants.Run{
			Args: container.Args, Namespace: container.Pod.Namespace, Actor: string(container.Pod.UID), History: history,
			Output: c.Node.Log(container.Pod.UID), Succeeded: pod.succeeded, Ended: pod.ended, List: c.ListPath,
		}
		for _, breach := range invariants.Check(run) {
			breaches = append(breaches, fmt.Errorf("pod %s/%s: %w", container.Pod.Namespace, container.Pod.Name, breach))
		}
		return err == nil
	})
	return errors.Join(breaches...)
}

func (c *Cluster) runUnmoor(ctx context.Context, container *node.Container) (code int) {
	if !c.options.NoBodies {
		c.unmoorPods.Store(container.Pod.UID, podRun{container: container})
		defer func() { c.unmoorPods.Store(container.Pod.UID, podRun{container, code == 0, time.Now()}) }()
	}
	args := slices.Clone(container.Args)
	if slices.Contains(args, "controller") { // Its defaults would listen on every interface.
		for flag, address := range map[string]string{"--metrics-bind-address": ":8080", "--health-probe-bind-address": ":8081"} {
			if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, flag) }) {
				args = append(args, flag+"="+address)
			}
		}
	}
	return c.Exec(ctx, container, binaries.Unmoor, args...)
}
