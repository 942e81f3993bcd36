// Package wait waits for Kubernetes objects to become ready, to finish or to
// go, and says why when they do not.
//
// Every object is [Present], [Absent] or [Unknown]. Only a live read makes it
// absent, and unknown is never success: a refused request, a failed page and a
// kind that discovery has lost all leave the condition unmet.
//
// Objects of one kind and namespace share a list and, if that does not settle
// them, a watch. Without the right to watch, a wait polls the list; without
// the right to list, it polls each object. It rides out expired watches, API
// server restarts and CRDs that arrive or leave meanwhile.
package wait
