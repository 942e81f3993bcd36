package flux

import "regexp"

// helmsReasons begin the reasons of the conditions and Events whose message has Helm's error, which can quote values.
const helmsReasons = `(?:Install|Upgrade|Rollback|Uninstall|Test|Values)\w*`

var (
	helmsReason  = regexp.MustCompile(`^` + helmsReasons)
	helmsMessage = regexp.MustCompile(`(?s)(\(` + helmsReasons + `\)): .*`)
)

// Confidential reports whether the message that goes with a reason must not be shown.
func (Manager) Confidential(reason string) bool {
	return helmsReason.MatchString(reason)
}

// Discreet cuts a text that has conditions as "(REASON): MESSAGE" at the first message that must not be shown.
func (Manager) Discreet(text string) string {
	return helmsMessage.ReplaceAllString(text, "$1")
}
