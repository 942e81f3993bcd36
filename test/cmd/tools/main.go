// Command tools installs or builds the test cluster's programs and prints where
// they are, so that no test spends its own time limit on that.
package main

import (
	"fmt"
	"os"

	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

func main() {
	for _, binary := range []binaries.Binary{
		binaries.Etcd, binaries.APIServer, binaries.ControllerManager, binaries.Kubectl, binaries.Helm, binaries.Helm3,
		binaries.K3sHelmController, binaries.KustomizeController,
	} {
		path, err := binary.Path()
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Printf("%-24s %s\n", binary.Name, path)
	}
}
