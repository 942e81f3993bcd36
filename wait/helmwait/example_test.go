package helmwait_test

import (
	"context"
	"log"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/kube"

	"github.com/unmoor-dev/unmoor/wait/helmwait"
)

func ExampleUse() {
	cfg := action.NewConfiguration()
	if err := cfg.Init(cli.New().RESTClientGetter(), "shop", "secret"); err != nil {
		log.Fatal(err)
	}
	if err := helmwait.Use(cfg); err != nil {
		log.Fatal(err)
	}

	chart, err := loader.Load("charts/web")
	if err != nil {
		log.Fatal(err)
	}
	install := action.NewInstall(cfg)
	install.Namespace, install.ReleaseName = "shop", "web"
	install.WaitStrategy, install.Timeout = kube.StatusWatcherStrategy, 5*time.Minute
	if _, err := install.RunWithContext(context.Background(), chart, nil); err != nil {
		log.Fatal(err)
	}
}
