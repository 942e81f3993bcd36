package uninstalljob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

const (
	// Verb is the command that a Job runs.
	Verb = "uninstall-job"
	// retries is how often a Job's Pod is replaced, unless it refused.
	retries = 2
	// exitRefused is the command line's exit status for a refusal, which no retry lifts.
	exitRefused = 3
)

// ErrTooMany means that as many Jobs run as may.
var ErrTooMany = errors.New("the limit on running uninstall Jobs is reached")

var podTemplate = schema.GroupKind{Kind: "PodTemplate"}

// Jobs keeps the uninstall Jobs of one namespace, which is unmoor's own.
type Jobs struct {
	Client    *cluster.Client
	Namespace string
	// Template names the PodTemplate that the Jobs are made from, and that owns them. Only reads work without it.
	Template string
	// Max is how many may run at once.
	Max    int
	Rights owners.Rights

	// starting keeps two starts from both counting the last free place.
	starting sync.Mutex
}

// Phase is how far an owner's Job is.
type Phase int

// The phases.
const (
	None Phase = iota
	Running
	Succeeded
	Failed
)

// Job is one owner's uninstall Job.
type Job struct {
	object.Meta
	Phase Phase
	// failure is the Job controller's reason.
	failure string
}

func newJob(job batchv1.Job) Job {
	j := Job{Meta: object.NewMeta(object.Job, &job), Phase: Running}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			j.Phase = Succeeded
		case condition.Type == batchv1.JobFailed:
			j.Phase, j.failure = Failed, condition.Message
		}
	}
	return j
}

func (j *Jobs) list(ctx context.Context, selector string) ([]Job, error) {
	listed, err := cluster.List[batchv1.Job](ctx, j.Client, cluster.Query{Kind: object.Job, Namespace: j.Namespace, Labels: selector})
	jobs := make([]Job, len(listed))
	for i, job := range listed {
		jobs[i] = newJob(job)
	}
	return jobs, err
}

// Of returns the Job of the owner with this UID. One made for an earlier owner of the same name never counts.
func (j *Jobs) Of(ctx context.Context, o manager.Owner) (Job, error) {
	jobs, err := j.list(ctx, OwnerLabel+"="+string(o.UID))
	if len(jobs) == 0 {
		return Job{}, err
	}
	return jobs[0], nil
}

// Start makes an owner's Job, which has the given time. The error can be [ErrTooMany].
func (j *Jobs) Start(ctx context.Context, o manager.Owner, within time.Duration) (object.Ref, error) {
	j.starting.Lock()
	defer j.starting.Unlock()
	all, err := j.list(ctx, OwnerLabel)
	if err != nil {
		return object.Ref{}, err
	}
	if running := slices.DeleteFunc(all, func(job Job) bool { return job.Phase != Running }); len(running) >= j.Max {
		return object.Ref{}, ErrTooMany
	}
	template, err := j.template(ctx)
	if err != nil {
		return object.Ref{}, err
	}
	job := build(template, o, j.Rights, within)
	if _, err = j.Client.Create(ctx, job); apierrors.IsAlreadyExists(err) {
		err = nil
	}
	return object.NewRef(object.Job, job.Namespace, job.Name), err
}

func (j *Jobs) template(ctx context.Context) (corev1.PodTemplate, error) {
	return cluster.Get[corev1.PodTemplate](ctx, j.Client, object.NewRef(podTemplate, j.Namespace, j.Template))
}

func build(template corev1.PodTemplate, o manager.Owner, rights owners.Rights, within time.Duration) *batchv1.Job {
	meta := madeFor(template, o, "unmoor-uninstall-")
	pod := template.Template
	pod.Labels = maps.Collect(maps.All(pod.Labels))
	pod.Labels[OwnerLabel] = string(o.UID)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	// Every try must have time to say why it stalled before the fence's bound ends the Job.
	timeout := max(min(max(o.Timeout, manager.DefaultTimeout), within/(retries+2)), time.Second).Round(time.Second)
	pod.Spec.Containers[0].Args = slices.Concat([]string{Verb}, o.Args(), []string{"--uid=" + string(o.UID), "--timeout=" + timeout.String()}, rights.Flags())
	pod.Spec.Containers[0].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: meta,
		Spec: batchv1.JobSpec{
			Template: pod, BackoffLimit: new(int32(retries)), ActiveDeadlineSeconds: new(int64(within/time.Second) + 1),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action:      batchv1.PodFailurePolicyActionFailJob,
				OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{exitRefused}},
			}}},
		},
	}
}

// Cause returns the last line that a Job's newest failed Pod wrote, which is why it failed. With no such Pod it
// returns the Job controller's reason, which is empty while the Job runs.
func (j *Jobs) Cause(ctx context.Context, job Job) string {
	query := cluster.Query{Kind: object.Pod, Namespace: job.Namespace, Labels: batchv1.ControllerUidLabel + "=" + string(job.UID)}
	pods, err := cluster.List[corev1.Pod](ctx, j.Client, query)
	if err != nil {
		return cmp.Or(job.failure, fmt.Sprintf("its Pods cannot be read: %v", err))
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			if end := status.State.Terminated; end != nil && end.ExitCode != 0 && end.Message != "" {
				text := strings.TrimSpace(end.Message)
				return text[strings.LastIndex(text, "\n")+1:]
			}
		}
	}
	return job.failure
}
