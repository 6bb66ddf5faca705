# What ARC's information system publishes about OAR. The figures come from `arcscan oar info`.
package OARmod;

use strict;
use warnings;
use Exporter 'import';
use File::Basename 'dirname';
use IPC::Open2 'open2';
use JSON::XS qw(decode_json encode_json);
use LogUtils;

our @EXPORT_OK = qw(get_lrms_info get_lrms_options_schema);

sub get_lrms_options_schema { return {}; }

sub get_lrms_info {
    my ($options) = @_;
    my %users = map { $_ => $options->{queues}{$_}{users} || [] } keys %{ $options->{queues} };
    local $SIG{PIPE} = 'IGNORE';
    my $pid = open2(my $answer, my $question, dirname(__FILE__) . '/arcscan', qw(oar info --json));
    print {$question} encode_json({ queues => \%users, jobs => $options->{jobs} || [] });
    close $question;
    my $text = do { local $/; <$answer> };
    waitpid $pid, 0;
    # This exits, so the last true figures stay published.
    LogUtils->getLogger(__PACKAGE__)->error('arcscan oar info failed') if $?;
    return decode_json($text);
}

1;
