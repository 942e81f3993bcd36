package controller

// The reasons of the controller's Events, beside those of packages hold and uninstalljob.
const (
	reasonRecovered   = "Recovered"
	reasonUninstalled = "Uninstalled"
	reasonJobStarted  = "UninstallStarted"
	reasonSupplanted  = "ReleaseTakenOver"
	reasonStaleJob    = "StaleJobRemoved"

	reasonRefused     = "RecoveryRefused"
	reasonFailed      = "RecoveryFailed"
	reasonLeftovers   = "RecoveryLeftovers"
	reasonWedgedAgain = "WedgedAgain"
	reasonRestricted  = "NoServiceAccount"
	reasonNotOwned    = "SuspensionNotOwned"
	reasonTerminating = "TerminatingWhileSuspended"
	reasonUnguarded   = "NotGuarded"
	reasonUnreadable  = "ReleaseUnreadable"
	reasonStuck       = "ReleaseStuck"
	reasonJobFailed   = "UninstallJobFailed"
)
