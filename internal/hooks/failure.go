package hooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	logLines = 10
	// failureLimit bounds the look at a failed hook, since a node that is down never sends a log.
	failureLimit = 5 * time.Second
)

// readFailure returns how the newest failed Pod of a hook ended. It is read now, since the hook's policy may delete it.
// What cannot be read is left out.
func (r *Runner) readFailure(ctx context.Context, hook object.Meta) (exits, log []string) {
	ctx, cancel := context.WithTimeout(ctx, failureLimit)
	defer cancel()
	query := cluster.Query{Kind: object.Pod, Namespace: hook.Namespace, Fields: "metadata.name=" + hook.Name}
	if hook.Is(object.Job) {
		query.Fields, query.Labels = "", "controller-uid="+string(hook.UID)
	}
	pods, _ := cluster.List[corev1.Pod](ctx, r.Client, query)
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
			if end == nil || end.ExitCode == 0 {
				continue
			}
			exit := fmt.Sprintf("container %s exited with code %d (%s)", status.Name, end.ExitCode, cmp.Or(end.Reason, "Error"))
			// Under the other policy the message can be the log itself.
			if message := strings.TrimSpace(end.Message); message != "" && !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
				return c.Name == status.Name && c.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError
			}) {
				exit += ": " + message
			}
			if exits = append(exits, exit); log == nil {
				text, err := r.Client.Log(ctx, object.NewRef(object.Pod, pod.Namespace, pod.Name), status.Name, logLines)
				if err != nil {
					text = end.Message
				}
				log = strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
			}
		}
		if exits != nil {
			break
		}
	}
	return exits, log[max(len(log)-logLines, 0):]
}
