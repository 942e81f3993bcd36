// Command floor sends a bare DELETE for each API path in a file, 32 at a time. It reads nothing and confirms
// nothing, so no tool that deletes the same objects one by one can be faster.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	if err := run(os.Getenv("KUBECONFIG"), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig, file string) error {
	paths, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(32)
	for path := range strings.FieldsSeq(string(paths)) {
		group.Go(func() error { return remove(client, config.Host+path) })
	}
	return group.Wait()
}

func remove(client *http.Client, url string) error {
	request, err := http.NewRequest(http.MethodDelete, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("DELETE %s: %s", url, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
