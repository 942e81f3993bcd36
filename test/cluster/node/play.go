package node

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Annotations that steer a Pod.
const (
	// BehaviorAnnotation takes one of the behaviors below. Any of them keeps a Program from starting, or from starting again.
	BehaviorAnnotation = "test.unmoor.dev/behavior"
	// ExitCodeAnnotation ends a played Pod with this code. It crash-loops if its restart policy says to restart it.
	ExitCodeAnnotation = "test.unmoor.dev/exit-code"
	// NeverTerminatesAnnotation, while "true", leaves a deleted Pod terminating.
	NeverTerminatesAnnotation = "test.unmoor.dev/never-terminates"
)

// Values of BehaviorAnnotation.
const (
	// Run is Running and Ready whatever the restart policy, until ExitCodeAnnotation is set.
	Run              = "run"
	NeverReady       = "never-ready"
	CrashLoop        = "crash-loop"
	ImagePullFailure = "image-pull-failure"
	Unschedulable    = "unschedulable"
)

// playedRestarts is past a Job's default backoff limit, so that a crash loop fails the Job.
const playedRestarts = 10

// A state is what a Pod's containers are doing.
type state struct {
	phase corev1.PodPhase
	ready bool
	// waiting is the reason why they do not run, if they are meant to.
	waiting  string
	message  string
	exitCode int32
	restarts int32
}

func (s state) finished() bool { return s.phase == corev1.PodSucceeded || s.phase == corev1.PodFailed }

func isPlayed(pod *corev1.Pod) bool {
	return pod.Annotations[BehaviorAnnotation]+pod.Annotations[ExitCodeAnnotation] != ""
}

// played returns the state that a Pod's annotations ask for.
func played(pod *corev1.Pod) state {
	if code, err := strconv.ParseInt(pod.Annotations[ExitCodeAnnotation], 10, 32); err == nil {
		return afterExit(pod, int32(code), playedRestarts)
	}
	switch behavior := pod.Annotations[BehaviorAnnotation]; behavior {
	case "":
		if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
			return ended(0)
		}
		return state{phase: corev1.PodRunning, ready: true}
	case Run, NeverReady:
		return state{phase: corev1.PodRunning, ready: behavior == Run}
	case CrashLoop:
		return afterExit(pod, 1, playedRestarts)
	case ImagePullFailure:
		return state{phase: corev1.PodPending, waiting: "ImagePullBackOff", message: "Back-off pulling image " + strconv.Quote(pod.Spec.Containers[0].Image)}
	default:
		return misconfigured("the test node knows no behavior " + strconv.Quote(behavior))
	}
}

func misconfigured(message string) state {
	return state{phase: corev1.PodPending, waiting: "CreateContainerConfigError", message: message}
}

// afterExit applies the Pod's restart policy to an exit.
func afterExit(pod *corev1.Pod, code, restarts int32) state {
	if policy := pod.Spec.RestartPolicy; policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && code != 0 {
		return state{phase: corev1.PodRunning, waiting: "CrashLoopBackOff", exitCode: code, restarts: restarts}
	}
	return ended(code)
}

func ended(code int32) state {
	if code == 0 {
		return state{phase: corev1.PodSucceeded}
	}
	return state{phase: corev1.PodFailed, exitCode: code}
}
