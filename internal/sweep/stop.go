package sweep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// stopController scales the controller down and waits out its Pods, which drain meanwhile. If one may still be there
// at the end of its grace period, or at the latest time given, lingering says so.
func (s Sweep) stopController(ctx context.Context, latest time.Time) (lingering string, err error) {
	deployment, err := s.scaleDown(ctx)
	if errors.Is(err, cluster.ErrAbsent) {
		s.Say(s.Deployment.String() + " is already gone")
		return "", nil
	}
	if err != nil {
		return "", err
	}
	wait := time.Duration(*deployment.Spec.Template.Spec.TerminationGracePeriodSeconds)*time.Second + drain.PodSlack
	wait = min(wait, time.Until(latest))
	s.Say(fmt.Sprintf("Scaled %s to zero; waiting up to %s for its Pods", s.Deployment, wait.Round(time.Second)))
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if left := drain.Retry(ctx, func() error { return s.podsGone(ctx, deployment) }); left != nil {
		lingering = left.Error()
	}
	return lingering, nil
}

// scaleDown tries again after any failure, since the hook's rights are only moments old.
func (s Sweep) scaleDown(ctx context.Context) (appsv1.Deployment, error) {
	ctx, cancel := context.WithTimeout(ctx, s.scaled(drain.Share))
	defer cancel()
	var deployment appsv1.Deployment
	var last error
	err := drain.Retry(ctx, func() error {
		last = cluster.UntilSettled(func() (err error) {
			if deployment, err = cluster.Get[appsv1.Deployment](ctx, s.Client, s.Deployment); err != nil || *deployment.Spec.Replicas == 0 {
				return err
			}
			return s.Client.Scale(ctx, object.NewMeta(object.Deployment, &deployment), 0)
		})
		if errors.Is(last, cluster.ErrAbsent) {
			return nil
		}
		return last
	})
	if err != nil {
		return deployment, err
	}
	return deployment, last
}

func (s Sweep) podsGone(ctx context.Context, deployment appsv1.Deployment) error {
	pods, err := s.Client.ListMeta(ctx, cluster.Query{
		Kind: object.Pod, Namespace: deployment.Namespace, Labels: metav1.FormatLabelSelector(deployment.Spec.Selector),
		Fields: "status.phase!=Succeeded,status.phase!=Failed",
	})
	if err != nil {
		return fmt.Errorf("its Pods may still be there: %w", err)
	}
	if len(pods) == 0 {
		return nil
	}
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.String()
	}
	return fmt.Errorf("the controller may still run in %s", strings.Join(names, ", "))
}
