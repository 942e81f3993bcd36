package recovery

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// asideRef names a record's copy by its content, so that a second try finds the first one's.
func asideRef(record history.Record) object.Ref {
	sum := sha256.Sum256([]byte(record.Encoded()))
	return object.NewRef(object.Secret, record.Namespace, fmt.Sprintf("unmoor.%s.v%d.%x", record.Labels["name"], record.Revision, sum[:4]))
}

// copyAside returns nil only if the copy holds the record's payload.
func (a *applier) copyAside(ctx context.Context, record history.Record) error {
	ref := asideRef(record)
	_, err := a.Client.Create(ctx, &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: ref.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: ref.Name, Namespace: ref.Namespace,
			Labels:      map[string]string{history.AsideLabel: record.Labels["name"]},
			Annotations: map[string]string{"unmoor.dev/record": record.String(), "unmoor.dev/status": string(record.LabelStatus())},
		},
		Type: "unmoor.dev/unreadable-record",
		Data: map[string][]byte{"release": []byte(record.Encoded())},
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	earlier, err := cluster.Get[corev1.Secret](ctx, a.Client, ref)
	if err == nil && (string(earlier.Data["release"]) != record.Encoded() || earlier.DeletionTimestamp != nil) {
		return fmt.Errorf("%s exists, and is no lasting copy of %s", ref, record.Ref)
	}
	return err
}
