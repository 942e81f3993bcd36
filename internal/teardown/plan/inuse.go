package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// Findings about who still uses the target.
const (
	// InUse refuses to delete what something outside the plan needs.
	InUse finding.ID = "in-use"
	// UsersUnknown refuses where that could not be read.
	UsersUnknown finding.ID = "users-unknown"
)

const inUseFlag = "--even-if-in-use"

// stillUsed makes one finding for each provider that has users which stay, or whose users are not known.
func stillUsed(p *Plan, relation needs.Relation) (findings []finding.Finding) {
	at, named := map[string]int{}, map[string]map[types.UID]bool{}
	var what []string
	for _, need := range relation.Needs {
		for _, m := range need.Staying {
			if named[need.What] == nil {
				at[need.What], named[need.What], what = len(findings), map[types.UID]bool{}, append(what, need.What)
				findings = append(findings, finding.Finding{
					ID: InUse, Object: need.Providers[0].Ref, Flags: []string{inUseFlag}, Caution: need.Loss,
					Fix: "Ask their owners to move or delete them, and run this again",
				})
				if provider := need.Providers[0]; p.Selection.Selects() {
					findings[len(findings)-1].Fix = "To leave what they use, add --except " + exceptArgument(provider)
				}
			}
			if f := &findings[at[need.What]]; !named[need.What][m.UID] {
				named[need.What][m.UID], f.Objects = true, append(f.Objects, m.Ref)
			}
		}
	}
	for i := range findings {
		slices.SortFunc(findings[i].Objects, object.Compare)
		findings[i].Summary = fmt.Sprintf("%s that would stay still use %s", finding.Count(len(findings[i].Objects), "object"), what[i])
		if len(findings[i].Objects) == 1 {
			findings[i].Summary = fmt.Sprintf("%s would stay, and still uses %s", findings[i].Objects[0], what[i])
		}
	}
	unknown := map[string]int{}
	slices.SortStableFunc(relation.Unlisted, func(a, b needs.Unlisted) int { return strings.Compare(a.What+a.Kind.String(), b.What+b.Kind.String()) })
	for _, unlisted := range relation.Unlisted {
		if len(p.NotWaived(failures{unlisted.Kind: unlisted.Err})) == 0 {
			continue
		}
		if _, seen := unknown[unlisted.What]; !seen {
			unknown[unlisted.What] = len(findings)
			findings = append(findings, finding.Finding{
				ID: UsersUnknown, Flags: []string{inUseFlag}, Summary: "It is not known who still uses " + unlisted.What,
				Fix: "Run this again when these can be listed, or as a user who may list them",
			})
		}
		if f := &findings[unknown[unlisted.What]]; len(f.Evidence) < 3 && !slices.Contains(f.Evidence, unlisted.Err.Error()) {
			f.Evidence = append(f.Evidence, unlisted.Err.Error())
		}
	}
	return findings
}

func withoutFlags(findings []finding.Finding) []finding.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Flags, findings[i].Fix = nil, ""
	}
	return findings
}

func bindingsIn(relation needs.Relation) map[*cascade.Item]bool {
	bindings := map[*cascade.Item]bool{}
	for _, need := range relation.Needs {
		for _, user := range need.Users {
			if user.Is(object.ValidatingBinding, object.MutatingBinding) {
				bindings[user] = true
			}
		}
	}
	return bindings
}

func exceptArgument(item *cascade.Item) string {
	ref := item.Ref
	if item.Unit != nil {
		ref = item.Unit.ID
	}
	return strings.ToLower(ref.GroupKind().String()) + "/" + ref.Path()
}
