package inventory

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// keepWhatDataNeeds keeps the Secrets that a kept claim's workload used, and that no manifest would make again.
// A database's password is of no use alone, and neither is its data.
func (j *judge) keepWhatDataNeeds() {
	var claims, secrets, users []*object.Meta
	for _, o := range j.Objects {
		switch {
		case o.Verdict == Kept && o.Is(object.Claim):
			claims = append(claims, o.Meta)
		case o.Verdict != Member:
		case o.Is(object.Secret) && (o.Ground != InManifest || !o.Entry.Current):
			secrets = append(secrets, o.Meta)
		case o.Is(object.StatefulSet):
			users = append(users, o.Meta)
		}
	}
	for uid, evidence := range NeededBy(j.s, claims, secrets, users, j.u.Entries) {
		o := &j.Objects[j.index[uid]]
		o.Verdict, o.Ground, o.Evidence = Kept, NeededByData, evidence
	}
}

// NeededBy returns those of some Secrets that the users of some claims refer to, or that an operator made with a claim,
// each with the evidence. The users are looked for among the Pods, the claims' owners, some StatefulSets and some entries.
func NeededBy(s *snapshot.Snapshot, claims, secrets, sets []*object.Meta, entries []manager.Entry) map[types.UID]string {
	needed, candidates := map[types.UID]string{}, map[string][]*object.Meta{}
	for _, secret := range secrets {
		candidates[secret.Namespace] = append(candidates[secret.Namespace], secret)
	}
	for _, claim := range claims {
		if len(candidates[claim.Namespace]) == 0 {
			continue
		}
		for _, maker := range makersOf(s, claim, sets) {
			for _, secret := range candidates[claim.Namespace] {
				if slices.ContainsFunc(secret.Owners, func(owner metav1.OwnerReference) bool { return owner.UID == maker.UID }) {
					needed[secret.UID] = fmt.Sprintf("The operator of %s made them, and also %s, which stays", maker.Ref, claim.Ref)
				}
			}
		}
		for _, user := range usersOf(s, claim, sets, entries) {
			for _, secret := range candidates[claim.Namespace] {
				switch {
				case needed[secret.UID] != "":
				case user.err != nil:
					needed[secret.UID] = fmt.Sprintf("It is not known whether the user of %s needs %s: %v", claim.Ref, secret.Ref, user.err)
				case user.names[secret.Name]:
					needed[secret.UID] = fmt.Sprintf("%s uses %s with %s, which stays", user.Ref, secret.Ref, claim.Ref)
				}
			}
		}
	}
	return needed
}

// makersOf returns the custom resources that own a claim, or own the StatefulSet that made it.
func makersOf(s *snapshot.Snapshot, claim *object.Meta, sets []*object.Meta) (makers []*object.Meta) {
	for _, m := range append(setsThatMade(s, claim, sets), claim) {
		for _, reference := range m.Owners {
			if owner, err := s.Owner(m, reference); err == nil && owner.IsCustom() {
				makers = append(makers, owner)
			}
		}
	}
	return makers
}

func setsThatMade(s *snapshot.Snapshot, claim *object.Meta, sets []*object.Meta) []*object.Meta {
	return slices.DeleteFunc(slices.Clone(sets), func(m *object.Meta) bool {
		set, _ := snapshot.Get[*appsv1.StatefulSet](s, m.Ref) // A teardown refuses a set that cannot be read.
		return set == nil || !MadeBy(claim, set)
	})
}

// user is an object that may use a claim. Kubernetes has no one way to refer to a Secret, so names has every string in
// its spec that could be a name.
type user struct {
	object.Ref
	names map[string]bool
	err   error
}

func usersOf(s *snapshot.Snapshot, claim *object.Meta, sets []*object.Meta, entries []manager.Entry) []user {
	var users []user
	for i := range entries {
		entry := &entries[i]
		if entry.Namespace != claim.Namespace || entry.Source != manager.FromManifest || !entry.IsWorkload() && !entry.IsCustom() {
			continue
		}
		recorded := snapshot.Derive(s, entry, func() user {
			var u unstructured.Unstructured
			_ = json.Unmarshal(entry.JSON, &u.Object) // An entry with no content names nothing.
			return newUser(entry.Ref, &u)
		})
		// An operator may have made the claim for any custom resource.
		if set := setIn(entry); entry.IsCustom() || recorded.names[claim.Name] || set != nil && MadeBy(claim, set) {
			users = append(users, recorded)
		}
	}
	for _, m := range setsThatMade(s, claim, sets) {
		users = append(users, liveUser(s, m.Ref))
	}
	for _, reference := range claim.Owners {
		if owner, err := s.Owner(claim, reference); err == nil {
			users = append(users, liveUser(s, owner.Ref))
		}
	}
	pods, err := podsWithClaims(s, claim.Namespace)
	if err != nil {
		return append(users, user{err: err})
	}
	return append(users, slices.DeleteFunc(slices.Clone(pods), func(pod user) bool { return !pod.names[claim.Name] })...)
}

func liveUser(s *snapshot.Snapshot, ref object.Ref) user {
	found, err := snapshot.Ask(s, ref, func(ctx context.Context, c cluster.Reader) (user, error) {
		u, err := c.GetObject(ctx, ref)
		if err != nil {
			return user{}, err
		}
		return newUser(ref, u), nil
	})
	if !cluster.Absent(err) {
		found.err = err
	}
	return found
}

// PodsUsing returns the Pods that may mount a claim.
func PodsUsing(s *snapshot.Snapshot, claim object.Ref) (found []object.Ref) {
	pods, _ := podsWithClaims(s, claim.Namespace) // A teardown refuses if its workloads' Pods cannot be listed.
	for _, pod := range pods {
		if pod.names[claim.Name] {
			found = append(found, pod.Ref)
		}
	}
	return found
}

func podsWithClaims(s *snapshot.Snapshot, namespace string) ([]user, error) {
	return snapshot.Ask(s, namespace, func(ctx context.Context, c cluster.Reader) ([]user, error) {
		return cluster.Collect(ctx, c, cluster.Query{Kind: object.Pod, Namespace: namespace}, func(u *unstructured.Unstructured) (user, bool, error) {
			pod, err := cluster.As[corev1.Pod](u)
			if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
				return user{}, false, err
			}
			return newUser(object.NewRef(object.Pod, namespace, pod.Name), u), true, err
		})
	})
}

func newUser(ref object.Ref, u *unstructured.Unstructured) user {
	found := user{Ref: ref, names: map[string]bool{}}
	var walk func(value any)
	walk = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				if key != "labels" && key != "matchLabels" && key != "imagePullSecrets" {
					walk(inner)
				}
			}
		case []any:
			for _, inner := range value {
				walk(inner)
			}
		case string:
			found.names[value] = true
		}
	}
	walk(u.Object["spec"])
	return found
}
