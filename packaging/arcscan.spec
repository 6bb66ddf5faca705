# packaging/build stages the files, and defines the macros that are not rpm's own.

# The environment is packed as it is: no stripping, no new first lines, no new times.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global clamp_mtime_to_source_date_epoch 0
%global source_date_epoch_from_changelog 0
%global _binary_payload w6.gzdio

Name: arcscan
Version: %{our_version}
Release: %{our_release}%{?dist}
Summary: %{our_summary}
License: Unspecified
AutoReqProv: no
Requires: %{interpreter}, libstdc++
Requires: (nordugrid-arc-arex or nordugrid-arc6-arex or nordugrid-arc7-arex)

%description
%{our_description}

%install
cp -a "%{staged}/." "%{buildroot}"

%post
# Only `arcscan install` switches the scanners. The directory is there if it has.
if [ -d /usr/share/arc/arcscan.d ]; then
    /opt/arcscan/bin/arcscan install --refresh --data-dir /usr/share/arc >/dev/null
elif [ "$1" = 1 ]; then
    echo "A-REX keeps its stock scanner. Try 'arcscan compare', and switch with 'arcscan install'."
fi

# After any transaction that has put files in ARC's data directory.
%transfiletriggerin -- /usr/share/arc
cat >/dev/null
[ ! -d /usr/share/arc/arcscan.d ] || /opt/arcscan/bin/arcscan install --refresh --data-dir /usr/share/arc >/dev/null

%preun
if [ "$1" = 0 ]; then
    [ ! -d /run/systemd/system ] || systemctl stop arcscan.service
    rm -f /etc/systemd/system/*.wants/arcscan.service
    /opt/arcscan/bin/arcscan uninstall --data-dir /usr/share/arc >/dev/null
fi

%files
%defattr(-,root,root,-)
/opt/arcscan
/usr/bin/arcscan
/usr/lib/systemd/system/arcscan.service
/usr/share/bash-completion/completions/arcscan
/usr/share/zsh/site-functions/_arcscan
%doc /usr/share/doc/arcscan
%doc /usr/share/man/man1/*
%config(noreplace) /etc/arcscan.conf
