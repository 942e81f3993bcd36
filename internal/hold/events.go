package hold

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ReasonSuspensionLifted is the reason of the Event that every lifted suspension gets.
const ReasonSuspensionLifted = "SuspensionLifted"

const (
	eventTimeout    = 5 * time.Second
	maxEventMessage = 1024
)

// Events writes Events before it returns, so that they need no running recorder and end with their context.
// An Event's name comes from its content, so a repeat is counted on the first, whichever process wrote that.
// A nil Events writes nothing.
type Events struct {
	Client *cluster.Client
	// Failed is told of an Event that could not be written, which never stops the work.
	Failed func(error)
}

// Normal records something that unmoor did to an object.
func (e *Events) Normal(ctx context.Context, about object.Meta, reason, message string) {
	e.emit(ctx, about, corev1.EventTypeNormal, reason, message)
}

// Warning records something about an object that needs a person.
func (e *Events) Warning(ctx context.Context, about object.Meta, reason, message string) {
	e.emit(ctx, about, corev1.EventTypeWarning, reason, message)
}

func (e *Events) emit(ctx context.Context, about object.Meta, typ, reason, message string) {
	if e == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	if message = object.Clean(message); len(message) > maxEventMessage {
		message = strings.ToValidUTF8(message[:maxEventMessage-3], "") + "..."
	}
	if err := e.write(ctx, about, typ, reason, message); err != nil && e.Failed != nil {
		e.Failed(fmt.Errorf("recording the Event %s on %s: %w", reason, about.Ref, err))
	}
}

func (e *Events) write(ctx context.Context, about object.Meta, typ, reason, message string) error {
	kind, err := e.Client.Kind(ctx, about.GroupKind())
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(string(about.UID) + " " + reason + " " + message))
	ref := object.NewRef(object.Event, about.Namespace, fmt.Sprintf("unmoor.%x", sum[:12]))
	now := metav1.NewTime(e.Client.Now())
	_, err = e.Client.Create(ctx, &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.Event.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: kind.GVR().GroupVersion().String(), Kind: about.Kind,
			Namespace: about.Namespace, Name: about.Name, UID: about.UID,
		},
		Type: typ, Reason: reason, Message: message, Source: corev1.EventSource{Component: cluster.FieldManager},
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	return cluster.UntilSettled(func() error {
		first, err := cluster.Get[corev1.Event](ctx, e.Client, ref)
		if err == nil {
			_, err = e.Client.Patch(ctx, object.NewMeta(object.Event, &first), cluster.Set(first.Count+1, "count"), cluster.Set(now, "lastTimestamp"))
		}
		return err
	})
}
