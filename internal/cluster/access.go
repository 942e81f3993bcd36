package cluster

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Need is one request that a command is going to send.
type Need struct {
	Verb string
	object.Ref
}

// String returns a phrase such as "delete Deployment shop/web".
func (n Need) String() string {
	return n.Verb + " " + n.Ref.String()
}

// namedReviews bounds the questions about single objects, which only rules with resourceNames make necessary.
const namedReviews = 200

// IsAdmin reports whether the user may do everything.
func (c *Client) IsAdmin(ctx context.Context) (bool, error) {
	return c.review(ctx, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"})
}

// Denied returns the needs that the user's rights do not cover, so that a command can refuse before its first write.
// It asks the widest question first: an admin costs one request. A review stores nothing.
func (c *Client) Denied(ctx context.Context, needs []Need) ([]Need, error) {
	if len(needs) == 0 {
		return nil, nil
	}
	if admin, err := c.IsAdmin(ctx); admin || err != nil {
		return nil, err
	}
	widenings := []func(Need) Need{
		func(n Need) Need { n.Namespace, n.Name = "", ""; return n },
		func(n Need) Need { n.Name = ""; return n },
		func(n Need) Need { return n },
	}
	for i, widen := range widenings {
		if i == len(widenings)-1 && len(needs) > namedReviews {
			break
		}
		allowed, err := c.allowed(ctx, needs, widen)
		if err != nil {
			return nil, err
		}
		needs = slices.DeleteFunc(slices.Clone(needs), func(n Need) bool { return allowed[widen(n)] })
	}
	return needs, nil
}

func (c *Client) allowed(ctx context.Context, needs []Need, widen func(Need) Need) (map[Need]bool, error) {
	allowed := map[Need]bool{}
	var questions []Need
	for _, need := range needs {
		if _, asked := allowed[widen(need)]; !asked {
			allowed[widen(need)] = false
			questions = append(questions, widen(need))
		}
	}
	answers := make([]bool, len(questions))
	errs := Each(ctx, questions, func(i int, need Need) error {
		kind, err := c.Kind(ctx, need.GroupKind())
		if err != nil {
			return err
		}
		attributes := authorizationv1.ResourceAttributes{
			Verb: need.Verb, Group: kind.Group, Resource: kind.Resource, Namespace: need.Namespace, Name: need.Name,
		}
		if need.Is(object.Namespace) {
			attributes.Namespace = need.Name // The server authorizes a Namespace as if it were inside itself.
		}
		answers[i], err = c.review(ctx, attributes)
		return err
	})
	for i, question := range questions {
		allowed[question] = answers[i]
	}
	return allowed, FirstError(errs)
}

func (c *Client) review(ctx context.Context, attributes authorizationv1.ResourceAttributes) (bool, error) {
	answer, err := c.ask(ctx, attributes)
	if err != nil {
		return false, fmt.Errorf("checking your rights: %w", err)
	}
	review, err := As[authorizationv1.SelfSubjectAccessReview](answer)
	return review.Status.Allowed, err
}

func (c *Client) ask(ctx context.Context, attributes authorizationv1.ResourceAttributes) (*unstructured.Unstructured, error) {
	return c.Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"},
		Spec:     authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes},
	})
}
