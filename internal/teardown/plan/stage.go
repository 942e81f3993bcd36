package plan

// Stage is a kind of step. Scripts see it in JSON.
type Stage string

// The stages, in the order in which one release goes through them. [StageVolumes] follows each that deletes claims.
const (
	StageDeadBackends Stage = "dead-backends"
	StageDeleteOwners Stage = "delete-owners"
	StageKeepData     Stage = "keep-data"
	StageBegin        Stage = "begin"
	StagePreDelete    Stage = "pre-delete-hooks"
	StageRemote       Stage = "remote-release"
	StageVolumes      Stage = "volumes"
	StageCustom       Stage = "custom-resources"
	StageExtensions   Stage = "webhooks"
	StageWorkloads    Stage = "workloads"
	StageConfig       Stage = "configuration"
	StageContainers   Stage = "crds-and-namespaces"
	StagePostDelete   Stage = "post-delete-hooks"
	StageLeftovers    Stage = "hook-leftovers"
	StageHistory      Stage = "history"
	StageFinishOwners Stage = "finish-owners"
	StageLast         Stage = "last-namespaces"
)

var titles = map[Stage]string{
	StageDeadBackends: "Delete webhooks and APIServices that have no backend",
	StageDeleteOwners: "Hold and delete the owner, so that its manager does not reinstall",
	StageKeepData:     "Protect the data",
	StageBegin:        "Mark the release as uninstalling",
	StagePreDelete:    "Run pre-delete hooks",
	StageRemote:       "Delete the release in its remote cluster",
	StageVolumes:      "Wait until the volumes of deleted claims are deleted",
	StageCustom:       "Delete custom resources and objects with finalizers, while their controllers run",
	StageExtensions:   "Delete webhooks and APIServices",
	StageWorkloads:    "Delete workloads",
	StageConfig:       "Delete configuration, Services, RBAC and storage",
	StageContainers:   "Delete CRDs and namespaces",
	StagePostDelete:   "Run post-delete hooks",
	StageLeftovers:    "Delete what hooks left",
	StageHistory:      "Check that all is gone, then end Helm's history",
	StageFinishOwners: "Let the manager finish with the owner",
	StageLast:         "Delete the namespaces and projects that were needed until now",
}

// Title says what the stage does.
func (s Stage) Title() string {
	return titles[s]
}

// reasons say why a stage has to wait for the steps before it.
var reasons = map[Stage]string{
	StageDeleteOwners: "what must stay is protected before a manager can uninstall",
	StageKeepData:     "a webhook with no backend can reject every write",
	StageBegin:        "a manager that still runs would repair the release",
	StagePreDelete:    "the journal records each hook, and two hooks can have one name",
	StageRemote:       "a manager that still runs would install the release again",
	StageVolumes:      "a provisioner deletes a volume once its claim is gone",
	StageCustom:       "hooks and users may need these objects",
	StageExtensions:   "the deletion of a custom resource may call a webhook",
	StageWorkloads:    "controllers and the backends of webhooks run until nothing needs them",
	StageConfig:       "Pods use their accounts, configuration and claims until they end",
	StageContainers:   "a CRD or a namespace is emptied first",
	StagePostDelete:   "post-delete hooks expect the release's objects to be gone",
	StageLeftovers:    "a hook may use what another hook made",
	StageHistory:      "the history is the journal, and is deleted only when the rest is confirmed gone",
	StageFinishOwners: "the manager must find nothing left to uninstall",
	StageLast:         "records, owners or hooks needed these",
}
