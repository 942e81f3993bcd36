package restore

import (
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// Stage is a kind of step. Scripts see it in JSON.
type Stage string

// The stages, in their order. [StageOwnerReferences] follows each that makes the owner of an object.
const (
	StageVolumes         Stage = "volumes"
	StageContainers      Stage = "crds-and-namespaces"
	StageAccounts        Stage = "accounts"
	StageConfig          Stage = "configuration"
	StageWorkloads       Stage = "workloads"
	StageExtensions      Stage = "webhooks"
	StageCustom          Stage = "custom-resources"
	StageHistory         Stage = "history"
	StageOwners          Stage = "owners"
	StageQuotas          Stage = "quotas"
	StageBind            Stage = "bind"
	StageOwnerReferences Stage = "owner-references"
)

var stages = []Stage{
	StageVolumes, StageContainers, StageAccounts, StageConfig, StageWorkloads, StageExtensions, StageCustom, StageHistory, StageOwners, StageQuotas, StageBind,
}

var titles = map[Stage]string{
	StageVolumes:         "Retain volumes, and reserve them for their claims",
	StageContainers:      "Put back namespaces and CRDs",
	StageAccounts:        "Put back accounts, roles and classes",
	StageConfig:          "Put back configuration, Services and claims",
	StageWorkloads:       "Put back workloads",
	StageExtensions:      "Put back webhooks, policies and APIServices",
	StageCustom:          "Put back custom resources",
	StageHistory:         "Put back the history",
	StageOwners:          "Put back owners, so that their managers continue",
	StageQuotas:          "Put back quotas",
	StageBind:            "Wait until volumes are Bound, and only then give them their old reclaim policy",
	StageOwnerReferences: "Give objects their owner references",
}

// Title says what the stage does.
func (s Stage) Title() string {
	return titles[s]
}

func stageOf(m *object.Meta) Stage {
	switch {
	case m.Is(object.Volume):
		return StageVolumes
	case m.Is(object.Namespace, object.CRD):
		return StageContainers
	case history.IsRecord(*m):
		return StageHistory
	case owners.Is(m.Ref):
		return StageOwners
	case m.IsCustom():
		return StageCustom
	case m.IsWorkload():
		return StageWorkloads
	case m.Is(object.ServiceAccount, object.Role, object.ClusterRole, object.StorageClass, object.PriorityClass, object.RuntimeClass):
		return StageAccounts
	case m.Group == object.ValidatingWebhooks.Group, m.Is(object.APIService):
		return StageExtensions
	case m.Group == "" && (m.Kind == "ResourceQuota" || m.Kind == "LimitRange"):
		return StageQuotas // They may be newer than the objects, and would reject them.
	}
	return StageConfig
}
