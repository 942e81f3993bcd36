package cluster

import (
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/controlplane"
)

// An Identity is someone to run commands as; see Env.As.
type Identity struct {
	User   string
	Groups []string
}

// Admin has every right, and is whom commands run as by default.
var Admin = Identity{User: "admin", Groups: []string{"system:masters"}}

// Allow is a rule for verbs on resources of one API group. Each may be "*".
func Allow(group string, resources []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
}

// Everything is the rule that allows all.
var Everything = Allow("*", []string{"*"}, "*")

// User returns a new user who has these rights in the Env's namespace, and no others.
func (e *Env) User(rules ...rbacv1.PolicyRule) Identity {
	e.T.Helper()
	user := Identity{User: unique("user")}
	e.Grant(user, rules...)
	return user
}

// ServiceAccount makes sure of an account in the Env's namespace, and grants it these rights there.
func (e *Env) ServiceAccount(name string, rules ...rbacv1.PolicyRule) Identity {
	e.T.Helper()
	_, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).Create(e.Ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		e.Check(err)
	}
	account := Identity{
		User:   "system:serviceaccount:" + e.Namespace + ":" + name,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + e.Namespace},
	}
	e.Grant(account, rules...)
	return account
}

// Grant gives rights in the Env's namespace, and returns once they hold.
func (e *Env) Grant(to Identity, rules ...rbacv1.PolicyRule) {
	e.T.Helper()
	if len(rules) == 0 {
		return
	}
	name, rbac := metav1.ObjectMeta{Name: unique("grant")}, e.Client.RbacV1()
	_, err := rbac.Roles(e.Namespace).Create(e.Ctx, &rbacv1.Role{ObjectMeta: name, Rules: rules}, metav1.CreateOptions{})
	e.Check(err)
	_, err = rbac.RoleBindings(e.Namespace).Create(e.Ctx, &rbacv1.RoleBinding{
		ObjectMeta: name, Subjects: to.subjects(), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name},
	}, metav1.CreateOptions{})
	e.Check(err)
	e.awaitRight(to, e.Namespace, rules[0])
}

// GrantClusterWide gives rights everywhere, and returns once they hold.
func (e *Env) GrantClusterWide(to Identity, rule rbacv1.PolicyRule, more ...rbacv1.PolicyRule) {
	e.T.Helper()
	name, rbac := metav1.ObjectMeta{Name: unique("grant")}, e.Client.RbacV1()
	_, err := rbac.ClusterRoles().Create(e.Ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: append(slices.Clip(more), rule)}, metav1.CreateOptions{})
	e.Check(err)
	_, err = rbac.ClusterRoleBindings().Create(e.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, Subjects: to.subjects(), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
	}, metav1.CreateOptions{})
	e.Check(err)
	e.awaitRight(to, metav1.NamespaceAll, rule)
}

func (i Identity) subjects() []rbacv1.Subject {
	if parts := strings.Split(i.User, ":"); len(parts) == 4 && parts[1] == "serviceaccount" {
		return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: parts[2], Name: parts[3]}}
	}
	return []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: i.User}}
}

// awaitRight waits out the authorizer's cache.
func (e *Env) awaitRight(who Identity, namespace string, rule rbacv1.PolicyRule) {
	e.T.Helper()
	asked := &authorizationv1.ResourceAttributes{Namespace: namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0]}
	if len(rule.ResourceNames) > 0 {
		asked.Name = rule.ResourceNames[0]
	}
	e.Eventually("the rights of "+who.User, func() bool {
		review, err := e.Client.AuthorizationV1().SubjectAccessReviews().Create(e.Ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: who.User, ResourceAttributes: asked},
		}, metav1.CreateOptions{})
		e.Check(err)
		return review.Status.Allowed
	})
}

// Credentials are an identity's, made for one use so that the history can tell that use apart.
type Credentials struct {
	// Actor is the argument for Env.RequestsBy.
	Actor  string
	Config *rest.Config
	// Kubeconfig is the path of a file with Config inline, and the Env's namespace as its default.
	Kubeconfig string
}

// Credentials returns new credentials for the Env's identity, by way of its proxy if it has one.
func (e *Env) Credentials() Credentials {
	e.T.Helper()
	actor := unique("run")
	config, err := e.Plane.ConfigFor(e.identity.User, append(slices.Clip(e.identity.Groups), audit.ActorGroupPrefix+actor)...)
	e.Check(err)
	if e.middleware != nil {
		config = e.proxy(config)
	}
	path := filepath.Join(e.Home, actor+".kubeconfig")
	e.Check(controlplane.WriteKubeconfig(path, config, e.Namespace))
	return Credentials{Actor: actor, Config: config, Kubeconfig: path}
}

// proxy serves the Env's middleware in front of upstream until the test ends, and returns the way to it.
func (e *Env) proxy(upstream *rest.Config) *rest.Config {
	e.T.Helper()
	target, err := url.Parse(upstream.Host)
	e.Check(err)
	transport, err := rest.TransportFor(upstream)
	e.Check(err)
	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(e.middleware(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	e.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	config := rest.CopyConfig(upstream)
	config.Host = server.URL
	config.CAData, err = cert.EncodeCertificates(server.Certificate())
	e.Check(err)
	return config
}
