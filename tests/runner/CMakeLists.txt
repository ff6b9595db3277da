gpurun_tests(job job gpurun_job)
gpurun_tests(runner . gpurun_report)
gpurun_tests(sweep sweep gpurun_sweep)
gpurun_tests(slurm slurm gpurun_submit)
