# Usage: limit.pl SECONDS PROGRAM [ARGUMENT...]
# Runs a program in a process group of its own. After that time the group gets SIGTERM, and two
# seconds later SIGKILL; the status is then 124. It stands for GNU's timeout, which macOS lacks.
use strict;

my ($seconds, @command) = @ARGV;
my ($child, $is_late);

# Until the exec, the child has these handlers too. After it, it has the defaults.
for my $name (qw(INT TERM HUP QUIT)) {
    $SIG{$name} = sub { $child ? kill $name, -$child : exit 125 };
}
$SIG{ALRM} = sub {
    kill $is_late++ ? 'KILL' : 'TERM', -$child;
    kill 'CONT', -$child;
    alarm 2;
};

$child = fork // die "limit.pl: $!\n";
setpgrp $child, $child; # by both, so that neither has to wait for the other
if ($child == 0) {
    exec { $command[0] } @command;
    print STDERR "limit.pl: $command[0]: $!\n";
    exit 127;
}
alarm $seconds;
waitpid $child, 0;
exit($is_late ? 124 : $? & 127 ? 128 + ($? & 127) : $? >> 8);
