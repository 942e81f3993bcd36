package plan

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// RemoteUnverified means that a unit's cluster cannot be read. The unit is unknown, never gone.
const RemoteUnverified finding.ID = "remote-unverified"

// SetRemote gives a step of [StageRemote] the plan for its cluster, or the reason why there is none.
func (p *Plan) SetRemote(step int, remote *Plan, err error) {
	u := p.Steps[step].Units[0]
	if err != nil {
		what := "release"
		if u.GitOps() != nil {
			what = "part there"
		}
		p.Refusals = append(p.Refusals, finding.Finding{
			ID: RemoteUnverified, Object: u.Ref(), Evidence: []string{err.Error()}, Command: advice.Why(u.Ref()),
			Summary: fmt.Sprintf("The cluster of %s cannot be read, so its %s is unverified, not gone", u.Ref(), what),
		})
		return
	}
	p.Steps[step].Remote = remote
	p.Refusals = append(p.Refusals, InRemote(u, remote.Refusals)...)
	p.InUse = append(p.InUse, InRemote(u, remote.InUse)...)
	p.Notes = append(p.Notes, InRemote(u, remote.Notes)...)
	for _, stays := range remote.Stays {
		p.Stays = append(p.Stays, Staying{InRemote(u, []finding.Finding{stays.Finding})[0], stays.Verdict})
	}
}

// InRemote rewords findings about another cluster. Their commands are dropped, since they would act on this one.
func InRemote(u *cascade.Unit, findings []finding.Finding) []finding.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Evidence = append(slices.Clone(findings[i].Evidence), "This is in the remote cluster of "+u.Ref().String()+".")
	}
	finding.Walk(findings, func(f *finding.Finding) { f.Command = advice.Command{} })
	return findings
}
