module github.com/streamslo/streamslo/internal/tools

go 1.26.0

require (
	github.com/montanaflynn/stats v0.14.0
	github.com/streamslo/streamslo v0.0.0
	github.com/stretchr/testify v1.12.1
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect

replace github.com/streamslo/streamslo => ../..
