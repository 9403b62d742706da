# The process of every container on the real node. It does what the SANDBOX_ variables make the simulated kubelet report.
# The arguments are the image's repository and tag. The repositories job and init run to completion, and any other serves a page.
repository=$1
tag=$2

# wait_for DURATION lets a signal interrupt the sleep.
wait_for() {
	case $1 in
	'') return ;;
	never) /busybox sleep 86400 & ;;
	*ms) /busybox usleep "${1%ms}000" & ;;
	*) /busybox sleep "$1" & ;;
	esac
	wait $!
}

trap 'wait_for "$SANDBOX_STOP_AFTER"; exit 0' TERM

case $tag in
crash) SANDBOX_EXIT=1 SANDBOX_LOG='panic: this image always crashes' ;;
unready) SANDBOX_READY_AFTER=never ;;
esac
case $repository in
job | init) SANDBOX_EXIT=${SANDBOX_EXIT:-0} ;;
pause) wait_for never ;;
esac
[ -z "$SANDBOX_LOG" ] || echo "$SANDBOX_LOG"

if [ -n "$SANDBOX_EXIT" ]; then
	wait_for "$SANDBOX_RUN_FOR"
	[ "$SANDBOX_EXIT" != oom ] || exec /busybox dd if=/dev/zero of=/dev/null bs=256M
	exit "$SANDBOX_EXIT"
fi

wait_for "$SANDBOX_READY_AFTER"
echo "Hello from $repository:$tag" >/dev/shm/index.html
/busybox httpd -p 80 -h /dev/shm
wait_for never
