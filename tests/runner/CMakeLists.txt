gpurun_tests(runner . gpurun_sweep gpurun_submit)
