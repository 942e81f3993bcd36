package upgrade

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func document(kind, metadata string) string {
	return fmt.Sprintf("---\n# Source: app/templates/all.yaml\napiVersion: v1\nkind: %s\nmetadata: {%s}\nspec:\n  size: 10\n", kind, metadata)
}

func checked(stored, input string) (*Upgrade, error) {
	rendered, err := manifestfile.ReadRendered("input", strings.NewReader(input))
	if err != nil {
		return nil, err
	}
	release := history.Release{Records: []history.Record{{Payload: &history.Payload{Status: history.Deployed, Chart: "app-1.0.0", Manifest: stored}}}}
	return Next(cluster.NewAPIs(nil), release, object.Marks{Name: "web", Namespace: "shop"}, rendered)
}

func TestInputIsTheReleases(t *testing.T) {
	claim := func(metadata string) string { return document("PersistentVolumeClaim", metadata) }
	for name, tc := range map[string]struct{ stored, input, want string }{
		"the only claim is renamed": {claim("name: web-data"), claim("name: web-store"), ""},
		"a value is shortened":      {claim("name: a"), strings.Replace(claim("name: a"), "10", "1", 1), ""},
		"no final line end":         {claim("name: a"), strings.TrimSpace(claim("name: a")), ""},
		"another label":             {claim("name: a, labels: {release: web}"), claim("name: a, labels: {release: api}"), "labelled for the release api"},
		"no name was given":         {claim("name: a"), claim("name: a, labels: {release: release-name}"), "labelled for the release release-name"},
		"another name":              {claim("name: web-data"), claim("name: api-data"), "named after the release api"},
		"another namespace":         {claim("name: a, namespace: shop"), claim("name: a, namespace: default"), "in namespace default"},
		"another chart":             {claim("name: a"), strings.Replace(claim("name: b"), "app/", "db/", 1), "not from the chart app-1.0.0"},
		"cut inside a line":         {claim("name: a"), strings.TrimSuffix(claim("name: a"), "0\n"), "cut short"},
		"cut after a line":          {claim("name: a") + claim("name: b"), strings.TrimSuffix(claim("name: a"), "  size: 10\n"), "cut short"},
	} {
		if _, err := checked(tc.stored, tc.input); (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

// Wherever the input is cut, that is refused, is noted, or drops nothing.
func TestNoCutDropsUnnoticed(t *testing.T) {
	whole := document("ConfigMap", "name: settings") + document("PersistentVolumeClaim", "name: data") + document("Service", "name: api")
	for end := range whole {
		if u, err := checked(whole, whole[:end]); err == nil && len(u.Dropped()) > 0 && !u.LacksEnd() {
			t.Errorf("cut after %q, it drops %v", whole[:end], u.Dropped())
		}
	}
}

func TestCausesHaveNoValues(t *testing.T) {
	secret := history.Entry{Ref: object.NewRef(object.Secret, "shop", "login"), JSON: []byte(`{"data": {"name": "aHVudGVyMg=="}}`)}
	pod := history.Entry{Ref: object.NewRef(object.Pod, "shop", "web"), JSON: []byte(`{"spec": {"args": ["--key=a\"b"]}}`)}
	u := &Upgrade{To: []history.Entry{secret, pod}}
	for message, want := range map[string]string{
		`Invalid value: "x: y": too short`:            "f: too short",
		`Invalid value: {"a":"x: y"}: is immutable`:   "f: is immutable",
		`Invalid value: v1.Spec{A:"x"}: is immutable`: "f: Invalid",
		"Forbidden: is immutable\n- old\n+ new":       "f: is immutable",
		`Forbidden: hunter2 and "--key=a\"b" differ`:  `f: (value) and "(value)" differ`,
	} {
		cause := metav1.StatusCause{Type: metav1.CauseTypeFieldValueInvalid, Field: "f", Message: message}
		if got := u.Redactor(pod, nil).Cause(cause); got != want {
			t.Errorf("%q: got %q, want %q", message, got, want)
		}
		if got := u.Redactor(secret, nil).Cause(cause); got != "f: Invalid" {
			t.Errorf("%q of a Secret: got %q", message, got)
		}
	}
}

func TestScaledAway(t *testing.T) {
	const deletes = `"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}`
	set := func(spec string) []byte {
		return fmt.Appendf(nil, `{"metadata": {"name": "db"}, "spec": {"volumeClaimTemplates": [{"metadata": {"name": "d"}}], %s}}`, spec)
	}
	three := deletes + `, "replicas": 3`
	for name, tc := range map[string]struct{ before, after, want string }{
		"fewer":                     {three, deletes + `, "replicas": 2`, "d-db-2"},
		"more":                      {three, deletes + `, "replicas": 4`, ""},
		"replicas is left out":      {three, deletes, "d-db-1 d-db-2"},
		"replicas was never set":    {deletes, deletes, ""},
		"the ordinals move":         {three, three + `, "ordinals": {"start": 1}`, "d-db-0"},
		"the policy is left out":    {three, `"replicas": 1`, ""},
		"the policy is set by hand": {`"replicas": 3`, `"replicas": 2`, "d-db-2"},
	} {
		var got []string
		for _, claim := range ScaledAway(set(tc.before), set(tc.after), set(three), false) {
			got = append(got, claim.Name)
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %q", name, got, tc.want)
		}
	}
}
